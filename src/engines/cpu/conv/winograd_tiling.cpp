#include "engines/cpu/conv/winograd_tiling.h"

#include "engines/cpu/conv/products.h"

namespace cnnbench::cpu {
namespace {

using simd::CellOffsets;
using simd::kWinogradOutputs;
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
      input_{.height = geometry.window.rows.input,
             .width = geometry.window.columns.input,
             .channels = geometry.in_channels,
             .side = simd::kWinogradInputs,
             .top = geometry.window.rows.pad_before,
             .left = geometry.window.columns.pad_before},
      output_{.height = geometry.window.rows.output(),
              .width = geometry.window.columns.output(),
              .channels = geometry.out_channels,
              .side = kWinogradOutputs},
      down_(divide_up(output_.height, kWinogradOutputs)),
      across_(divide_up(output_.width, kWinogradOutputs)),
      tiles_(geometry.batch * down_ * across_),
      cut_(choose_cut(limits)),
      input_planes_(cut_.chunk_tiles, input_.channels),
      output_planes_(cut_.chunk_tiles, output_.channels) {}

WinogradTiling::Cut WinogradTiling::choose_cut(Limits limits) const {
  const auto even_chunk = [&](int64_t most, int64_t multiple) {
    return round_up(divide_up(tiles_, round_up(divide_up(tiles_, most), multiple)), simd::kTileRows);
  };
  const int64_t cached_tiles =
      kChunkBytesPerThread / float_bytes(kWinogradPlanes * (input_.channels + output_.channels));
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

CellOffsets WinogradTiling::cells_of(int64_t tile, const Footprint& footprint, int64_t pitch) const {
  const int64_t image = tile / across_ / down_;
  const int64_t top = tile / across_ % down_ * kWinogradOutputs - footprint.top;
  const int64_t left = tile % across_ * kWinogradOutputs - footprint.left;
  CellOffsets cells;
  int64_t cell = 0;
  for (int64_t y = top; y < top + footprint.side; ++y) {
    for (int64_t x = left; x < left + footprint.side; ++x) {
      const bool inside = y >= 0 && y < footprint.height && x >= 0 && x < footprint.width;
      cells[cell++] = inside ? ((image * footprint.height + y) * footprint.width + x) * pitch : simd::kNoCell;
    }
  }
  return cells;
}

void WinogradTiling::transform_inputs(const Chunk& chunk, Rows x) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(
        Transform::kInput, x.as<float>(), cells_of(chunk.tiles.begin + row, input_, x.pitch),
        chunk.inputs + row * input_planes_.row_step, input_planes_.cells, input_.channels);
  });
}

void WinogradTiling::transform_output_gradients(const Chunk& chunk, Rows dy) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(
        Transform::kOutputGradient, dy.as<float>(), cells_of(chunk.tiles.begin + row, output_, dy.pitch),
        chunk.outputs + row * output_planes_.row_step, output_planes_.cells, output_.channels);
  });
}

void WinogradTiling::transform_outputs(const Chunk& chunk, const EpilogueData& epilogue, Rows y) const {
  run_stage(chunk.tiles.size(), [&](int64_t row) {
    simd::winograd_transform(Transform::kOutput, chunk.outputs + row * output_planes_.row_step,
                             output_planes_.cells, y.as<float>(),
                             cells_of(chunk.tiles.begin + row, output_, y.pitch), output_.channels, epilogue);
  });
}

}  // namespace cnnbench::cpu
