#include "engines/cpu/products/winograd_tiling.h"

#include "engines/cpu/products/panels.h"

namespace cnnbench::cpu {
namespace {

using simd::CellOffsets;
using Transform = simd::WinogradTransform;

constexpr int64_t kChunkBytesPerThread = 384 << 10;
// Each chunk reads all the weights. Where threads share chunks those are large, and take this many tiles to
// pay for.
constexpr int64_t kFewestSharedTiles = 132;

}  // namespace

CellOffsets evenly_spaced(int64_t step) {
  CellOffsets cells{};
  for (int64_t cell = 0; cell < std::ssize(cells); ++cell) {
    cells[cell] = cell * step;
  }
  return cells;
}

Planes::Planes(int64_t planes, int64_t rows, int64_t columns)
    : count(planes),
      row_step(padded_row(columns)),
      plane_step(padded_row(rows * row_step)),
      cells(evenly_spaced(plane_step)) {}

WinogradTiling::WinogradTiling(const WinogradProblem& problem, Depth depth, Limits limits, ThreadPool& pool)
    : pool_(pool),
      scheme_(problem.scheme),
      sizes_(simd::sizes_of(scheme_)),
      pairs_(problem.precision == Precision::kBf16),
      depth_(depth),
      in_channels_(problem.geometry.in_channels),
      out_channels_(problem.geometry.out_channels),
      grid_(problem),
      tiles_(grid_.tiles()),
      cut_(choose_cut(limits)),
      input_planes_(sizes_.points * sizes_.points, cut_.chunk_tiles / tiles_per_row(), input_row_floats()),
      output_planes_(input_planes_.count, cut_.chunk_tiles / tiles_per_row(), out_channels_) {
  // Planes that share their weights lie together.
  const auto weight_of = [&](int64_t point) { return std::min(point, sizes_.weights - 1); };
  int64_t plane = 0;
  for (int64_t weight_plane = 0; weight_plane < sizes_.weights * sizes_.weights; ++weight_plane) {
    const int64_t first = plane;
    for (int64_t cell = 0; cell < input_planes_.count; ++cell) {
      if (weight_of(cell / sizes_.points) * sizes_.weights + weight_of(cell % sizes_.points) ==
          weight_plane) {
        input_planes_.cells[cell] = plane * input_planes_.plane_step;
        output_planes_.cells[cell] = plane++ * output_planes_.plane_step;
      }
    }
    sharers_.push_back({first, plane});
  }
}

WinogradTiling::Cut WinogradTiling::choose_cut(Limits limits) const {
  const auto even_chunk = [&](int64_t most, int64_t multiple) {
    return round_up(divide_up(tiles_, round_up(divide_up(tiles_, most), multiple)), simd::kTileRows);
  };
  static_assert(simd::kTileRows % 2 == 0, "a chunk must be whole pairs of tiles");
  const int64_t cached_tiles =
      kChunkBytesPerThread * tiles_per_row() /
      float_bytes(sizes_.points * sizes_.points * (input_row_floats() + out_channels_));
  const int64_t own_tiles = std::max(limits.fewest_tiles, cached_tiles);
  if (limits.parts > 0 && tiles_ >= 3 * own_tiles * pool_.threads()) {
    const int64_t chunk_tiles = even_chunk(own_tiles, pool_.threads());
    return {.alone = true,
            .chunk_tiles = chunk_tiles,
            .parts = std::min(limits.parts, divide_up(tiles_, chunk_tiles))};
  }
  return {.alone = false,
          .chunk_tiles =
              even_chunk(std::max(kFewestSharedTiles * tiles_per_row(), pool_.threads() * cached_tiles), 1),
          .parts = 1};
}

// `lines` numbers the rows of each of the chunk's tiles.
void WinogradTiling::prefetch(const Chunk& chunk, Range lines, Rows x, NextOutputs y) const {
  const auto fetch = [](Rows images, const WinogradGrid::Square& square, int64_t row, int64_t first,
                        int64_t channels) {
    const int64_t line_channels = images.bf16 ? 32 : 16;
    for (int64_t column = first; first <= row && row < square.side && column < square.side; ++column) {
      const int64_t pixel = square.rows[row] + square.columns[column];
      for (int64_t channel = 0; pixel >= 0 && channel < channels; channel += line_channels) {
        __builtin_prefetch(images.from(pixel, channel).data, 0, 2);
      }
    }
  };
  // The inputs that the tiles before have read.
  const int64_t known = sizes_.weights < sizes_.points ? 1 : sizes_.taps - 1;
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t tile = chunk.tiles.begin + line / sizes_.points;
    if (tile + cut_.chunk_tiles < tiles_) {
      const int64_t row = line % sizes_.points;
      fetch(x, grid_.inputs_of(tile + cut_.chunk_tiles), row, known, in_channels_);
      fetch(y.images, grid_.outputs_of(tile + y.chunks_ahead * cut_.chunk_tiles), row, 0, out_channels_);
    }
  }
}

// Calls body(tile, its row in the planes, form).
template <typename Body>
void WinogradTiling::for_each_tile(const Chunk& chunk, const Body& body) const {
  const int64_t per_row = tiles_per_row();
  run_stage(divide_up(chunk.tiles.size(), per_row), [&](Range rows) {
    for (int64_t index = rows.begin * per_row; index < std::min(rows.end * per_row, chunk.tiles.size());
         ++index) {
      body(chunk.tiles.begin + index, index / per_row,
           pairs_ && depth_ == Depth::kChannels ? simd::WinogradForm::kBf16 : form_of_row(index));
    }
  });
}

void WinogradTiling::transform_inputs(const Chunk& chunk, Rows x) const {
  for_each_tile(chunk, [&](int64_t tile, int64_t row, simd::WinogradForm form) {
    simd::winograd_transform(
        scheme_, Transform::kInput,
        {x.data, grid_.inputs_of(tile).offsets(x.pitch), chunk.inputs + row * input_planes_.row_step,
         input_planes_.cells, in_channels_, form});
  });
}

void WinogradTiling::transform_output_gradients(const Chunk& chunk, Rows dy) const {
  for_each_tile(chunk, [&](int64_t tile, int64_t row, simd::WinogradForm form) {
    simd::winograd_transform(
        scheme_, Transform::kOutputGradient,
        {dy.data, grid_.outputs_of(tile).offsets(dy.pitch), chunk.outputs + row * output_planes_.row_step,
         output_planes_.cells, out_channels_, form});
  });
}

void WinogradTiling::transform_outputs(const Chunk& chunk, const EpilogueData& epilogue, Rows y) const {
  for_each_tile(chunk, [&](int64_t tile, int64_t row, simd::WinogradForm form) {
    simd::winograd_transform(scheme_, Transform::kOutput,
                             {chunk.outputs + row * output_planes_.row_step, output_planes_.cells, y.data,
                              grid_.outputs_of(tile).offsets(y.pitch), out_channels_, form, epilogue});
  });
}

}  // namespace cnnbench::cpu
