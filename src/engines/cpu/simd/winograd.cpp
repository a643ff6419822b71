#include "engines/cpu/simd/winograd.h"

#include <numbers>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

// Toom-Cook interpolation at 0, +-a, +-b and infinity. These points keep the coefficients near 1, and so
// round less than the customary 1 and 2. Below, a^2 = 1/2, b^2 = 2 and a*b = 1.
constexpr float kA = std::numbers::sqrt2_v<float> / 2;
constexpr float kB = std::numbers::sqrt2_v<float>;
// One over the value, at a or b, of the polynomial that vanishes at all the other finite points.
constexpr float kOverA = -2.0F / 3;
constexpr float kOverB = 1.0F / 6;

HWY_INLINE Vector times(float factor, Vector x) { return hn::Mul(hn::Set(kFloats, factor), x); }
HWY_INLINE Vector plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, sum);
}

// The values of a polynomial at a point and at its negative, from its even and odd parts.
HWY_INLINE void both_signs(Vector even, float point, Vector odd, Vector* values) {
  values[0] = plus(even, point, odd);
  values[1] = plus(even, -point, odd);
}

// The transforms along one axis.

struct Input {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 6;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = plus(hn::Add(x[0], x[4]), -2.5F, x[2]);
    both_signs(plus(x[4], -2, x[2]), kA, plus(x[3], -2, x[1]), y + 1);
    both_signs(plus(x[4], -0.5F, x[2]), kB, plus(x[3], -0.5F, x[1]), y + 3);
    y[5] = plus(hn::Add(x[1], x[5]), -2.5F, x[3]);
  }
};

struct Kernel {
  static constexpr int kFrom = 3;
  static constexpr int kTo = 6;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = x[0];
    both_signs(times(kOverA, plus(x[0], 0.5F, x[2])), kOverA * kA, x[1], y + 1);
    both_signs(times(kOverB, plus(x[0], 2, x[2])), kOverB * kB, x[1], y + 3);
    y[5] = x[2];
  }
};

struct Output {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 4;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    const Vector even_a = hn::Add(x[1], x[2]);
    const Vector even_b = hn::Add(x[3], x[4]);
    const Vector odd_a = times(kA, hn::Sub(x[1], x[2]));
    const Vector odd_b = times(kB, hn::Sub(x[3], x[4]));
    y[0] = hn::Add(hn::Add(x[0], even_a), even_b);
    y[1] = hn::Add(odd_a, odd_b);
    y[2] = plus(times(0.5F, even_a), 2, even_b);
    y[3] = plus(plus(x[5], 0.5F, odd_a), 2, odd_b);
  }
};

struct OutputGradient {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 6;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = x[0];
    both_signs(plus(x[0], 0.5F, x[2]), kA, plus(x[1], 0.5F, x[3]), y + 1);
    both_signs(plus(x[0], 2, x[2]), kB, plus(x[1], 2, x[3]), y + 3);
    y[5] = x[3];
  }
};

struct KernelGradient {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 3;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    const Vector even_a = times(kOverA, hn::Add(x[1], x[2]));
    const Vector even_b = times(kOverB, hn::Add(x[3], x[4]));
    y[0] = hn::Add(hn::Add(x[0], even_a), even_b);
    y[1] = plus(times(kOverA * kA, hn::Sub(x[1], x[2])), kOverB * kB, hn::Sub(x[3], x[4]));
    y[2] = plus(plus(x[5], 0.5F, even_a), 2, even_b);
  }
};

struct Cells {
  const float* from;
  const int64_t* from_offsets;
  float* to;
  const int64_t* to_offsets;
  const EpilogueData& epilogue;
};

// Down the columns and then along the rows, for one vector of channels.
template <typename Axis, typename Lanes>
HWY_INLINE void transform_vector(const Cells& cells, int64_t channel, Lanes lanes) {
  constexpr bool kReadsImage = std::is_same_v<Axis, Input> || std::is_same_v<Axis, OutputGradient>;
  constexpr bool kWritesImage = std::is_same_v<Axis, Output>;
  Vector half[Axis::kFrom][Axis::kTo];
  HWY_UNROLL(6)
  for (int j = 0; j < Axis::kFrom; ++j) {
    Vector column[Axis::kFrom];
    HWY_UNROLL(6)
    for (int i = 0; i < Axis::kFrom; ++i) {
      const int64_t offset = cells.from_offsets[i * Axis::kFrom + j];
      column[i] = kReadsImage && offset < 0 ? hn::Zero(kFloats) : lanes.load(cells.from + offset + channel);
    }
    Axis::apply(column, half[j]);
  }
  HWY_UNROLL(6)
  for (int i = 0; i < Axis::kTo; ++i) {
    Vector row[Axis::kFrom];
    Vector result[Axis::kTo];
    HWY_UNROLL(6)
    for (int j = 0; j < Axis::kFrom; ++j) {
      row[j] = half[j][i];
    }
    Axis::apply(row, result);
    HWY_UNROLL(6)
    for (int j = 0; j < Axis::kTo; ++j) {
      const int64_t offset = cells.to_offsets[i * Axis::kTo + j];
      if (!kWritesImage) {
        lanes.store(result[j], cells.to + offset + channel);
      } else if (offset >= 0) {
        lanes.store(with_epilogue(result[j], cells.epilogue, offset + channel, channel, lanes),
                    cells.to + offset + channel);
      }
    }
  }
}

template <typename Axis>
HWY_NOINLINE HWY_FLATTEN void transform_channels(const Cells& given, int64_t channels) {
  // Copies, because a vector store may alias anything behind a reference.
  const EpilogueData epilogue = std::is_same_v<Axis, Output> ? given.epilogue : EpilogueData();
  const Cells cells{given.from, given.from_offsets, given.to, given.to_offsets, epilogue};
  for_each_vector(
      channels, [&](int64_t channel, auto lanes) HWY_ATTR { transform_vector<Axis>(cells, channel, lanes); });
}

void winograd_transform(WinogradTransform transform, const float* from, const CellOffsets& from_cells,
                        float* to, const CellOffsets& to_cells, int64_t channels,
                        const EpilogueData& epilogue) {
  const Cells cells{from, from_cells.data(), to, to_cells.data(), epilogue};
  switch (transform) {
    case WinogradTransform::kInput:
      return transform_channels<Input>(cells, channels);
    case WinogradTransform::kKernel:
      return transform_channels<Kernel>(cells, channels);
    case WinogradTransform::kOutput:
      return transform_channels<Output>(cells, channels);
    case WinogradTransform::kOutputGradient:
      return transform_channels<OutputGradient>(cells, channels);
    case WinogradTransform::kKernelGradient:
      return transform_channels<KernelGradient>(cells, channels);
  }
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(winograd_transform);

void winograd_transform(WinogradTransform transform, const float* from, const CellOffsets& from_cells,
                        float* to, const CellOffsets& to_cells, int64_t channels,
                        const EpilogueData& epilogue) {
  HWY_DYNAMIC_DISPATCH(winograd_transform)(transform, from, from_cells, to, to_cells, channels, epilogue);
}

}  // namespace cnnbench::simd
#endif
