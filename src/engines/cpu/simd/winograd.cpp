#include "engines/cpu/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"
#include "engines/cpu/simd/winograd_axes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

enum class Image : uint8_t { kNeither, kRead, kWritten };

// Calls body(index) for [0, Count). Unrolled, a square stays in registers, as far as there are any.
template <int Count, bool Unrolled, typename Body>
HWY_INLINE void for_each_line(const Body& body) {
  if constexpr (Unrolled) {
    HWY_UNROLL(6)
    for (int index = 0; index < Count; ++index) {
      body(index);
    }
  } else {
    HWY_UNROLL(1)
    for (int index = 0; index < Count; ++index) {
      body(index);
    }
  }
}

// Down the columns and then along the rows, for one vector of channels.
template <typename Axis, Image Role, typename Lanes>
HWY_INLINE void transform_vector(const WinogradCells& cells, int64_t channel, Lanes lanes) {
  constexpr bool kUnrolled = Axis::kFrom <= 6 && Axis::kTo <= 6 && std::is_same_v<Lanes, AllLanes>;
  Vector half[Axis::kFrom][Axis::kTo];
  for_each_line<Axis::kFrom, kUnrolled>([&](int j) HWY_ATTR {
    Vector column[Axis::kFrom];
    HWY_UNROLL(9)
    for (int i = 0; i < Axis::kFrom; ++i) {
      const int64_t offset = cells.from_offsets[i * Axis::kFrom + j];
      column[i] =
          Role == Image::kRead && offset < 0 ? hn::Zero(kFloats) : lanes.load(cells.from + offset + channel);
    }
    Axis::apply(column, half[j]);
  });
  for_each_line<Axis::kTo, kUnrolled>([&](int i) HWY_ATTR {
    Vector row[Axis::kFrom];
    Vector result[Axis::kTo];
    HWY_UNROLL(9)
    for (int j = 0; j < Axis::kFrom; ++j) {
      row[j] = half[j][i];
    }
    Axis::apply(row, result);
    HWY_UNROLL(9)
    for (int j = 0; j < Axis::kTo; ++j) {
      const int64_t offset = cells.to_offsets[i * Axis::kTo + j];
      if (Role != Image::kWritten) {
        lanes.store(result[j], cells.to + offset + channel);
      } else if (offset >= 0) {
        lanes.store(with_epilogue(result[j], cells.epilogue, offset + channel, channel, lanes),
                    cells.to + offset + channel);
      }
    }
  });
}

template <typename Axis, Image Role>
HWY_NOINLINE HWY_FLATTEN void transform_channels(const WinogradCells& given) {
  const WinogradCells cells = given;  // a vector store may alias anything behind a reference
  for_each_vector(cells.channels, [&](int64_t channel, auto lanes)
                                      HWY_ATTR { transform_vector<Axis, Role>(cells, channel, lanes); });
}

template <typename Axes>
void transform_by(WinogradTransform transform, const WinogradCells& cells) {
  switch (transform) {
    case WinogradTransform::kInput:
      return transform_channels<typename Axes::Input, Image::kRead>(cells);
    case WinogradTransform::kKernel:
      return transform_channels<typename Axes::Kernel, Image::kNeither>(cells);
    case WinogradTransform::kOutput:
      return transform_channels<typename Axes::Output, Image::kWritten>(cells);
    case WinogradTransform::kOutputGradient:
      return transform_channels<typename Axes::OutputGradient, Image::kRead>(cells);
    case WinogradTransform::kKernelGradient:
      return transform_channels<typename Axes::KernelGradient, Image::kNeither>(cells);
  }
}

void winograd_transform(WinogradScheme scheme, WinogradTransform transform, const WinogradCells& cells) {
  switch (scheme) {
    case WinogradScheme::kFourOfThree:
      return transform_by<Dense<SixPoints, 3>>(transform, cells);
    case WinogradScheme::kTwoOfThree:
      return transform_by<Dense<FourPoints, 3>>(transform, cells);
    case WinogradScheme::kTwoOfFive:
      return transform_by<Dense<SixPoints, 5>>(transform, cells);
    case WinogradScheme::kStrided:
      return transform_by<StrideOfTwo>(transform, cells);
    case WinogradScheme::kStridedBack:
      return transform == WinogradTransform::kOutput
                 ? transform_channels<StrideOfTwo::OutputsApart, Image::kWritten>(cells)
                 : transform_by<StrideOfTwo>(transform, cells);
  }
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(winograd_transform);

void winograd_transform(WinogradScheme scheme, WinogradTransform transform, const WinogradCells& cells) {
  HWY_DYNAMIC_DISPATCH(winograd_transform)(scheme, transform, cells);
}

}  // namespace cnnbench::simd
#endif
