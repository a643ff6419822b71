#include "engines/cpu/simd/winograd.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

template <int Rows, int Columns>
struct Matrix {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  double at[Rows][Columns];

  constexpr Matrix<Columns, Rows> transposed() const {
    Matrix<Columns, Rows> result{};
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Columns; ++j) {
        result.at[j][i] = at[i][j];
      }
    }
    return result;
  }
};

// Toom-Cook interpolation at 0, +-a, +-b and infinity. These points keep the coefficients near 1, and so
// round less than the customary 1 and 2.
constexpr double kA = std::numbers::sqrt2 / 2;
constexpr double kB = std::numbers::sqrt2;
constexpr double kA2 = 0.5;
constexpr double kB2 = 2;

// Each row holds the coefficients of the polynomial that vanishes at all the other finite points.
constexpr Matrix<6, 6> kInputMatrix = {{{kA2 * kB2, 0, -kA2 - kB2, 0, 1, 0},
                                        {0, -kA * kB2, -kB2, kA, 1, 0},
                                        {0, kA * kB2, -kB2, -kA, 1, 0},
                                        {0, -kB * kA2, -kA2, kB, 1, 0},
                                        {0, kB * kA2, -kA2, -kB, 1, 0},
                                        {0, kA2 * kB2, 0, -kA2 - kB2, 0, 1}}};

// The powers of each point, over the value there of its polynomial above.
constexpr double kOverA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr double kOverB = 1 / (2 * kB2 * (kB2 - kA2));
constexpr Matrix<6, 3> kKernelMatrix = {{{1 / (kA2 * kB2), 0, 0},
                                         {kOverA, kOverA * kA, kOverA * kA2},
                                         {kOverA, -kOverA * kA, kOverA * kA2},
                                         {kOverB, kOverB * kB, kOverB * kB2},
                                         {kOverB, -kOverB * kB, kOverB * kB2},
                                         {0, 0, 1}}};

constexpr Matrix<4, 6> kOutputMatrix = {{{1, 1, 1, 1, 1, 0},
                                         {0, kA, -kA, kB, -kB, 0},
                                         {0, kA2, kA2, kB2, kB2, 0},
                                         {0, kA * kA2, -kA * kA2, kB * kB2, -kB * kB2, 1}}};

constexpr Matrix<6, 4> kOutputGradientMatrix = kOutputMatrix.transposed();
constexpr Matrix<3, 6> kKernelGradientMatrix = kKernelMatrix.transposed();

// Row `row` of M times `values`. Once the loops are unrolled, the zeros of M cost nothing.
template <const auto& M>
HWY_INLINE Vector combine(int row, const Vector* values) {
  Vector sum = hn::Zero(kFloats);
  bool empty = true;
  HWY_UNROLL(6)
  for (int j = M.kColumns - 1; j >= 0; --j) {
    const auto factor = static_cast<float>(M.at[row][j]);
    if (factor != 0) {
      const Vector factors = hn::Set(kFloats, factor);
      sum = empty ? hn::Mul(factors, values[j]) : hn::MulAdd(factors, values[j], sum);
      empty = false;
    }
  }
  return sum;
}

struct Cells {
  const float* from;
  const int64_t* from_offsets;
  float* to;
  const int64_t* to_offsets;
  EpilogueData epilogue;
};

// to = M * from * transpose(M), for one vector of channels.
template <const auto& M, bool HasEpilogue, typename Lanes>
HWY_INLINE void transform_vector(const Cells& cells, int64_t channel, Lanes lanes) {
  Vector half[M.kRows][M.kColumns];
  for (int j = 0; j < M.kColumns; ++j) {
    Vector column[M.kColumns];
    HWY_UNROLL(6)
    for (int i = 0; i < M.kColumns; ++i) {
      const int64_t offset = cells.from_offsets[i * M.kColumns + j];
      column[i] = offset == kNoCell ? hn::Zero(kFloats) : lanes.load(cells.from + offset + channel);
    }
    HWY_UNROLL(6)
    for (int i = 0; i < M.kRows; ++i) {
      half[i][j] = combine<M>(i, column);
    }
  }
  for (int i = 0; i < M.kRows; ++i) {
    HWY_UNROLL(6)
    for (int j = 0; j < M.kRows; ++j) {
      const int64_t offset = cells.to_offsets[i * M.kRows + j];
      if (offset != kNoCell) {
        Vector value = combine<M>(j, half[i]);
        if constexpr (HasEpilogue) {
          value = with_epilogue(value, cells.epilogue, offset + channel, channel, lanes);
        }
        lanes.store(value, cells.to + offset + channel);
      }
    }
  }
}

template <const auto& M, bool HasEpilogue = false>
HWY_NOINLINE void transform_channels(const Cells cells, int64_t channels) {
  for_each_vector(channels, [&](int64_t channel, auto lanes)
                                HWY_ATTR { transform_vector<M, HasEpilogue>(cells, channel, lanes); });
}

void winograd_transform(WinogradTransform transform, const float* from, const CellOffsets& from_cells,
                        float* to, const CellOffsets& to_cells, int64_t channels,
                        const EpilogueData& epilogue) {
  const Cells cells{from, from_cells.data(), to, to_cells.data(), epilogue};
  switch (transform) {
    case WinogradTransform::kInput:
      return transform_channels<kInputMatrix>(cells, channels);
    case WinogradTransform::kKernel:
      return transform_channels<kKernelMatrix>(cells, channels);
    case WinogradTransform::kOutput:
      return transform_channels<kOutputMatrix, true>(cells, channels);
    case WinogradTransform::kOutputGradient:
      return transform_channels<kOutputGradientMatrix>(cells, channels);
    case WinogradTransform::kKernelGradient:
      return transform_channels<kKernelGradientMatrix>(cells, channels);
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
