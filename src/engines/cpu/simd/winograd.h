#pragma once

#include <array>
#include <cstdint>

#include "engines/host/operands.h"

// Winograd's transforms: a tile of a convolution's output is kOutput(kInput(patch) * kKernel(kernel)), which
// takes fewer products than the direct way.

namespace cnnbench::engines::simd {

enum class WinogradScheme : uint8_t {
  kFourOfThree,  // F(4x4, 3x3): 36 products for 144
  kTwoOfThree,   // F(2x2, 3x3): 16 for 36, with weights less than half as large as those above
  kTwoOfFive,    // F(2x2, 5x5): 36 for 100
  // A 3x3 window of stride 2: 81 for 144. Along an axis, its outer taps meet the 5 even inputs as F(4, 2),
  // and its middle tap the 4 odd ones as they are. The cells are numbered in that order.
  kStrided,
  // Its input gradient, in which those two parts give 4 outputs each. It has no gradient transforms.
  kStridedBack,
};

// Along each side of a tile.
struct WinogradSizes {
  int64_t taps;
  int64_t points;   // as many as the inputs
  int64_t weights;  // the points beyond these share the last
  int64_t outputs;
};

constexpr WinogradSizes sizes_of(WinogradScheme scheme) {
  constexpr std::array<WinogradSizes, 5> kSizes = {
      {{3, 6, 6, 4}, {3, 4, 4, 2}, {5, 6, 6, 2}, {3, 9, 6, 4}, {3, 9, 6, 8}}};
  return kSizes.at(static_cast<size_t>(scheme));
}

constexpr int64_t kMostWinogradPoints = 9;
constexpr int64_t kMostWinogradTaps = 5;

enum class WinogradTransform : uint8_t {
  kInput,           // inputs to points
  kKernel,          // taps to weights
  kOutput,          // points to outputs
  kOutputGradient,  // the transpose of kOutput
  kWeightGradient,  // and of kKernel
};

// What a transform makes of its results. Only kFloats runs without multiplies_pairs(); with the others,
// images are bf16 and the transforms themselves still compute in fp32. Only kTwoOfThree has them for more
// than a weight gradient.
enum class WinogradForm : uint8_t {
  kFloats,
  kBf16,
  // Each fills its half of a row of pairs. The first must come first, and leaves zeros in the other half.
  kFirstOfPair,
  kSecondOfPair,
};

// Where the cells of a square lie, row by row, as offsets in floats or, in an image, in its elements. Each
// cell is a run of channels.
using CellOffsets = std::array<int64_t, kMostWinogradPoints * kMostWinogradPoints>;
// A cell of an image with a negative offset lies beyond its edge: it reads as zeros, and is not written. This
// one stays negative when any real offset is added to it.
constexpr int64_t kNoCell = -(int64_t{1} << 40);

struct WinogradCells {
  const void* from;
  const CellOffsets& from_offsets;
  void* to;
  const CellOffsets& to_offsets;
  int64_t channels;
  WinogradForm form = WinogradForm::kFloats;
  EpilogueData epilogue;  // only kOutput applies it; its addend is laid out like `to`
};

void winograd_transform(WinogradScheme scheme, WinogradTransform transform, const WinogradCells& cells);

}  // namespace cnnbench::engines::simd
