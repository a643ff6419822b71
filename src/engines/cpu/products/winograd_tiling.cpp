#include "engines/cpu/products/winograd_tiling.h"

#include "engines/cpu/products/panels.h"

namespace cnnbench::cpu {
namespace {

using simd::CellOffsets;
using simd::kWinogradPlanes;
using Transform = simd::WinogradTransform;

constexpr int64_t kChunkBytesPerThread = 384 << 10;
// Each chunk reads all the weights. Where threads share chunks those are large, and take this many tiles to
// pay for.
constexpr int64_t kFewestSharedTiles = 132;

}  // namespace

CellOffsets evenly_spaced(int64_t step) {
  CellOffsets cells{};
  for (int64_t cell = 0; cell < kWinogradPlanes; ++cell) {
    cells[cell] = cell * step;
  }
  return cells;
}

Planes::Planes(int64_t rows, int64_t columns)
    : row_step(padded_row(columns)),
      plane_step(padded_row(rows * row_step)),
      cells(evenly_spaced(plane_step)) {}

WinogradTiling::WinogradTiling(const ConvGeometry& geometry, Limits limits, ThreadPool& pool)
    : pool_(pool),
      in_channels_(geometry.in_channels),
      out_channels_(geometry.out_channels),
      grid_(geometry),
      tiles_(grid_.tiles()),
      cut_(choose_cut(limits)),
      input_planes_(cut_.chunk_tiles, in_channels_),
      output_planes_(cut_.chunk_tiles, out_channels_) {}

WinogradTiling::Cut WinogradTiling::choose_cut(Limits limits) const {
  const auto even_chunk = [&](int64_t most, int64_t multiple) {
    return round_up(divide_up(tiles_, round_up(divide_up(tiles_, most), multiple)), simd::kTileRows);
  };
  const int64_t cached_tiles =
      kChunkBytesPerThread / float_bytes(kWinogradPlanes * (in_channels_ + out_channels_));
  const int64_t own_tiles = std::max(limits.fewest_tiles, cached_tiles);
  if (limits.parts > 0 && tiles_ >= 3 * own_tiles * pool_.threads()) {
    const int64_t chunk_tiles = even_chunk(own_tiles, pool_.threads());
    return {.alone = true,
            .chunk_tiles = chunk_tiles,
            .parts = std::min(limits.parts, divide_up(tiles_, chunk_tiles))};
  }
  return {.alone = false,
          .chunk_tiles = even_chunk(std::max(kFewestSharedTiles, pool_.threads() * cached_tiles), 1),
          .parts = 1};
}

// `lines` numbers the four rows of each of the chunk's tiles. Of a tile's 6x6 inputs, only the last 4x4 are
// new.
void WinogradTiling::prefetch(const Chunk& chunk, Range lines, Rows x, NextOutputs y) const {
  constexpr int64_t kSide = simd::kWinogradOutputs;
  const auto fetch = [](Rows images, const int64_t* cells, int64_t channels) {
    for (int64_t cell = 0; cell < kSide; ++cell) {
      for (int64_t channel = 0; cells[cell] >= 0 && channel < channels; channel += simd::kLongestVector) {
        __builtin_prefetch(images.as<float>() + cells[cell] + channel, 0, 2);
      }
    }
  };
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t tile = chunk.tiles.begin + line / kSide;
    if (tile + cut_.chunk_tiles < tiles_) {
      const int64_t row = line % kSide;
      fetch(x, &grid_.inputs_of(tile + cut_.chunk_tiles, x.pitch)[(row + 2) * simd::kWinogradInputs + 2],
            in_channels_);
      fetch(y.images,
            &grid_.outputs_of(tile + y.chunks_ahead * cut_.chunk_tiles, y.images.pitch)[row * kSide],
            out_channels_);
    }
  }
}

void WinogradTiling::transform_inputs(const Chunk& chunk, Rows x) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(Transform::kInput, x.as<float>(),
                             grid_.inputs_of(chunk.tiles.begin + row, x.pitch),
                             chunk.inputs + row * input_planes_.row_step, input_planes_.cells, in_channels_);
  });
}

void WinogradTiling::transform_output_gradients(const Chunk& chunk, Rows dy) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(
        Transform::kOutputGradient, dy.as<float>(), grid_.outputs_of(chunk.tiles.begin + row, dy.pitch),
        chunk.outputs + row * output_planes_.row_step, output_planes_.cells, out_channels_);
  });
}

void WinogradTiling::transform_outputs(const Chunk& chunk, const EpilogueData& epilogue, Rows y) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(Transform::kOutput, chunk.outputs + row * output_planes_.row_step,
                             output_planes_.cells, y.as<float>(),
                             grid_.outputs_of(chunk.tiles.begin + row, y.pitch), out_channels_, epilogue);
  });
}

}  // namespace cnnbench::cpu
