#pragma once

#include <array>
#include <cstdint>

#include "engines/host/operands.h"

// The transforms of Winograd's F(4x4, 3x3): with them, a 4x4 tile of a 3x3 convolution's output is
// kOutput(kInput(6x6 patch) * kKernel(kernel)), which takes 36 products where the direct way takes 144.

namespace cnnbench::simd {

constexpr int64_t kWinogradOutputs = 4;  // along each side
constexpr int64_t kWinogradInputs = 6;
constexpr int64_t kWinogradPlanes = kWinogradInputs * kWinogradInputs;

enum class WinogradTransform : uint8_t {
  kInput,           // 6x6 to 6x6
  kKernel,          // 3x3 to 6x6
  kOutput,          // 6x6 to 4x4
  kOutputGradient,  // 4x4 to 6x6, the transpose of kOutput
  kKernelGradient,  // 6x6 to 3x3, the transpose of kKernel
};

// Where the cells of a square lie, row by row, as offsets in floats. Each cell is a run of channels.
using CellOffsets = std::array<int64_t, kWinogradPlanes>;
// A cell of an image with a negative offset lies beyond its edge: it reads as zeros, and is not written. This
// one stays negative when any real offset is added to it.
constexpr int64_t kNoCell = -(int64_t{1} << 40);

// Only kOutput applies the epilogue, whose addend is laid out like `to`.
void winograd_transform(WinogradTransform transform, const float* from, const CellOffsets& from_cells,
                        float* to, const CellOffsets& to_cells, int64_t channels,
                        const EpilogueData& epilogue = {});

}  // namespace cnnbench::simd
