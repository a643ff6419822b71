#include "engines/cpu/simd/groups.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/groups.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

int64_t vector_lanes() { return kLanes; }

template <typename Lanes>
HWY_INLINE void convolve_vector(std::span<const GroupTap> taps, const GroupVector vector,
                                const float* weights, const GroupTargets& targets, Lanes lanes) {
  Vector sums[kGroupPixels];
  unrolled<kGroupPixels>([&](int pixel) HWY_ATTR { sums[pixel] = hn::Zero(kFloats); });
  for (const GroupTap& tap : taps) {
    const float* weight = weights + vector.weights + tap.tap * vector.inputs.size() * kLanes;
    const std::array<const float*, kGroupPixels> sources = tap.sources;
    for (int64_t input = vector.inputs.begin; input < vector.inputs.end; ++input, weight += kLanes) {
      const Vector own = hn::LoadU(kFloats, weight);
      unrolled<kGroupPixels>([&](int pixel) HWY_ATTR {
        sums[pixel] = hn::MulAdd(hn::Set(kFloats, sources[pixel][input]), own, sums[pixel]);
      });
    }
  }
  const int64_t channel = vector.outputs.begin;
  unrolled<kGroupPixels>([&](int pixel) HWY_ATTR {
    if (pixel < targets.count) {
      const int64_t row = pixel * targets.step;
      lanes.store(with_epilogue(sums[pixel], targets.epilogue, row * targets.epilogue.addend.pitch + channel,
                                channel, lanes),
                  targets.y.as<float>() + row * targets.y.pitch + channel);
    }
  });
}

HWY_FLATTEN void convolve_groups(std::span<const GroupTap> taps, std::span<const GroupVector> vectors,
                                 const float* weights, const GroupTargets targets) {
  for (const GroupVector& vector : vectors) {
    if (vector.outputs.size() == kLanes) {
      convolve_vector(taps, vector, weights, targets, AllLanes{});
    } else {
      convolve_vector(taps, vector, weights, targets, FirstLanes{static_cast<size_t>(vector.outputs.size())});
    }
  }
}

HWY_FLATTEN void correlate_groups(const GroupCorrelation work, float* totals) {
  Vector sums[kCorrelatedInputs];
  unrolled<kCorrelatedInputs>([&](int input) HWY_ATTR { sums[input] = hn::Zero(kFloats); });
  const float* dy = work.dy;
  for (int64_t line = 0; line < work.lines; ++line) {
    const float* x = work.x + line * work.x_line_step;
    for (const float* end = dy + work.columns * kLanes; dy != end; dy += kLanes, x += work.x_column_step) {
      const Vector gradient = hn::LoadU(kFloats, dy);
      unrolled<kCorrelatedInputs>([&](int input) HWY_ATTR {
        sums[input] = hn::MulAdd(hn::Set(kFloats, x[input]), gradient, sums[input]);
      });
    }
  }
  unrolled<kCorrelatedInputs>([&](int input) HWY_ATTR {
    hn::StoreU(hn::Add(sums[input], hn::LoadU(kFloats, totals + input * kLanes)), kFloats,
               totals + input * kLanes);
  });
}

template <int64_t Width>
HWY_INLINE void split_by(Rows source, int64_t pixels, int64_t channels, Rows planes) {
  constexpr hn::CappedTag<float, Width> kPart;
  constexpr int64_t kPartLanes = hn::MaxLanes(kPart);
  constexpr int64_t kPixelsAhead = 4;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const float* from = source.as<float>() + pixel * source.pitch;
    for (int64_t channel = 0; channel < round_up(channels, Width); channel += kPartLanes) {
      __builtin_prefetch(from + kPixelsAhead * source.pitch + channel);
      const int64_t left = channels - channel;
      const auto part = left >= kPartLanes ? hn::LoadU(kPart, from + channel)
                                           : hn::LoadN(kPart, from + channel, std::max<int64_t>(left, 0));
      hn::StoreU(part, kPart,
                 planes.as<float>() + channel / Width * planes.pitch + pixel * Width + channel % Width);
    }
  }
}

HWY_FLATTEN void split_into_planes(Rows source, int64_t pixels, int64_t channels, int64_t width,
                                   Rows planes) {
  if (width == kLanes) {
    split_by<kLanes>(source, pixels, channels, planes);
  } else {
    split_by<kCorrelatedInputs>(source, pixels, channels, planes);
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(vector_lanes);
HWY_EXPORT(convolve_groups);
HWY_EXPORT(correlate_groups);
HWY_EXPORT(split_into_planes);

int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(vector_lanes)(); }

void convolve_groups(std::span<const GroupTap> taps, std::span<const GroupVector> vectors,
                     const float* weights, const GroupTargets& targets) {
  HWY_DYNAMIC_DISPATCH(convolve_groups)(taps, vectors, weights, targets);
}

void correlate_groups(const GroupCorrelation& work, float* sums) {
  HWY_DYNAMIC_DISPATCH(correlate_groups)(work, sums);
}

void split_into_planes(Rows source, int64_t pixels, int64_t channels, int64_t width, Rows planes) {
  HWY_DYNAMIC_DISPATCH(split_into_planes)(source, pixels, channels, width, planes);
}

}  // namespace cnnbench::engines::simd
#endif
