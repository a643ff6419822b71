// Tiles are taken in chunks that fit the cache. A chunk is transformed into 36 planes, each plane is one matrix
// product, and the results are transformed back. Threads share each of the three stages, so one image is
// enough work for many.

#include <algorithm>
#include <array>

#include "engines/cpu/conv/algorithms.h"
#include "engines/cpu/conv/products.h"
#include "engines/cpu/simd/winograd.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

using simd::CellOffsets;
using simd::kWinogradInputs;
using simd::kWinogradOutputs;
using simd::kWinogradPlanes;
using Transform = simd::WinogradTransform;

constexpr int64_t kTaps = 9;
constexpr int64_t kChunkBytesPerThread = 1 << 20;
// Each chunk reads all the weights, which takes this many tiles to pay for.
constexpr int64_t kFewestChunkTiles = 132;

CellOffsets evenly_spaced(int64_t step) {
  CellOffsets cells{};
  for (int64_t cell = 0; cell < kWinogradPlanes; ++cell) {
    cells[cell] = cell * step;
  }
  return cells;
}

// 36 matrices of one size.
struct Planes {
  Planes(int64_t rows, int64_t columns) : row_step(padded_row(columns)), plane_step(padded_row(rows * row_step)) {}

  int64_t floats() const { return kWinogradPlanes * plane_step; }

  int64_t row_step;
  int64_t plane_step;
  CellOffsets cells = evenly_spaced(plane_step);
};

// The part of a batch of images that each tile reads or writes.
struct Footprint {
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t side;  // of a tile's square of cells
  int64_t top = 0;   // the padding before the first row
  int64_t left = 0;  // and before the first column
};

// A stride-1 3x3 convolution cut into tiles of its output, and what its three ops do alike.
class Tiling {
 public:
  Tiling(const ConvGeometry& geometry, ThreadPool& pool)
      : pool_(pool),
        input_{.height = geometry.window.rows.input,
               .width = geometry.window.columns.input,
               .channels = geometry.in_channels,
               .side = kWinogradInputs,
               .top = geometry.window.rows.pad_before,
               .left = geometry.window.columns.pad_before},
        output_{.height = geometry.window.rows.output(),
                .width = geometry.window.columns.output(),
                .channels = geometry.out_channels,
                .side = kWinogradOutputs},
        down_(divide_up(output_.height, kWinogradOutputs)),
        across_(divide_up(output_.width, kWinogradOutputs)),
        tiles_(geometry.batch * down_ * across_),
        chunk_tiles_(choose_chunk_tiles()),
        input_planes_(chunk_tiles_, input_.channels),
        output_planes_(chunk_tiles_, output_.channels) {}

  ThreadPool& pool() const { return pool_; }
  int64_t in_channels() const { return input_.channels; }
  int64_t out_channels() const { return output_.channels; }
  const Planes& input_planes() const { return input_planes_; }
  const Planes& output_planes() const { return output_planes_; }
  int64_t planes_floats() const { return input_planes_.floats() + output_planes_.floats(); }

  template <typename Body>
  void for_each_chunk(const Body& body) const {
    for (int64_t first = 0; first < tiles_; first += chunk_tiles_) {
      body(Range{.begin = first, .end = std::min(first + chunk_tiles_, tiles_)});
    }
  }

  void transform_inputs(Range chunk, const float* x, float* planes) const {
    for_each_tile(chunk, input_, [&](int64_t row, const CellOffsets& cells) {
      simd::winograd_transform(Transform::kInput, x, cells, planes + row * input_planes_.row_step,
                               input_planes_.cells, input_.channels);
    });
  }

  void transform_output_gradients(Range chunk, const float* dy, float* planes) const {
    for_each_tile(chunk, output_, [&](int64_t row, const CellOffsets& cells) {
      simd::winograd_transform(Transform::kOutputGradient, dy, cells, planes + row * output_planes_.row_step,
                               output_planes_.cells, output_.channels);
    });
  }

  void transform_outputs(Range chunk, const float* planes, const EpilogueData& epilogue, float* y) const {
    for_each_tile(chunk, output_, [&](int64_t row, const CellOffsets& cells) {
      simd::winograd_transform(Transform::kOutput, planes + row * output_planes_.row_step, output_planes_.cells, y,
                               cells, output_.channels, epilogue);
    });
  }

  // Calls body(plane, first column, columns) for each panel of output channels of each plane.
  template <typename Body>
  void for_each_panel(const Body& body) const {
    const int64_t width = simd::panel_width();
    const int64_t panels = divide_up(output_.channels, width);
    run_in_parts(pool_, kWinogradPlanes * panels, [&](Range items) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t column = item % panels * width;
        body(item / panels, column, std::min(width, output_.channels - column));
      }
    });
  }

 private:
  int64_t choose_chunk_tiles() const {
    const int64_t tile_bytes = float_bytes(kWinogradPlanes * (input_.channels + output_.channels));
    const int64_t most = std::max(kFewestChunkTiles, pool_.threads() * kChunkBytesPerThread / tile_bytes);
    return round_up(divide_up(tiles_, divide_up(tiles_, most)), simd::kTileRows);
  }

  // Calls body(the tile's row in the planes, its cells).
  template <typename Body>
  void for_each_tile(Range chunk, const Footprint& footprint, const Body& body) const {
    run_in_parts(pool_, chunk.size(), [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        body(row, cells_of(chunk.begin + row, footprint));
      }
    });
  }

  CellOffsets cells_of(int64_t tile, const Footprint& footprint) const {
    const int64_t image = tile / across_ / down_;
    const int64_t top = tile / across_ % down_ * kWinogradOutputs - footprint.top;
    const int64_t left = tile % across_ * kWinogradOutputs - footprint.left;
    CellOffsets cells;
    int64_t cell = 0;
    for (int64_t y = top; y < top + footprint.side; ++y) {
      for (int64_t x = left; x < left + footprint.side; ++x) {
        const bool inside = y >= 0 && y < footprint.height && x >= 0 && x < footprint.width;
        cells[cell++] =
            inside ? ((image * footprint.height + y) * footprint.width + x) * footprint.channels : simd::kNoCell;
      }
    }
    return cells;
  }

  ThreadPool& pool_;
  Footprint input_;
  Footprint output_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  int64_t chunk_tiles_;
  Planes input_planes_;
  Planes output_planes_;
};

// Transformed weights are 36 planes, each a row of panels of [in_channels, panel_width()].
int64_t weight_plane_floats(const Tiling& tiling) {
  return padded_row(tiling.in_channels() * round_up(tiling.out_channels(), simd::panel_width()));
}

// With `reversed`, the weights are those of the convolution whose input gradient `tiling` describes.
void transform_weights(const Tiling& tiling, bool reversed, const float* weights, float* planes) {
  constexpr int64_t kSliceRows = 16;
  const int64_t ins = tiling.in_channels();
  const int64_t outs = tiling.out_channels();
  const int64_t width = simd::panel_width();
  const int64_t slices = divide_up(ins, kSliceRows);
  const CellOffsets tap_cells = evenly_spaced(kSliceRows * width);
  const CellOffsets plane_cells = evenly_spaced(weight_plane_floats(tiling));
  tiling.pool().run(divide_up(outs, width) * slices, [&](int64_t task, int /*thread*/) {
    const int64_t column = task / slices * width;
    const int64_t row = task % slices * kSliceRows;
    const int64_t rows = std::min(kSliceRows, ins - row);
    alignas(64) std::array<float, kTaps * kSliceRows * simd::kWidestPanel> taps;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const simd::Strided source = reversed ? simd::Strided{weights + (kTaps - 1 - tap) * ins * outs, 1, ins}
                                            : simd::Strided{weights + tap * ins * outs, outs, 1};
      simd::pack_panel(source.from(row, column), rows, std::min(width, outs - column), &taps[tap_cells[tap]]);
    }
    simd::winograd_transform(Transform::kKernel, taps.data(), tap_cells, planes + column * ins + row * width,
                             plane_cells, rows * width);
  });
}

void convolve(const Tiling& tiling, const Operands& operands) {
  const Planes& in = tiling.input_planes();
  const Planes& out = tiling.output_planes();
  float* inputs = operands.scratch_as();
  float* outputs = inputs + in.floats();
  const int64_t depth = tiling.in_channels();
  const int64_t width = simd::panel_width();
  const int64_t weight_plane = weight_plane_floats(tiling);
  tiling.for_each_chunk([&](Range chunk) {
    tiling.transform_inputs(chunk, operands.in(0), inputs);
    tiling.for_each_panel([&](int64_t plane, int64_t column, int64_t columns) {
      const float* panel = operands.packed_floats() + plane * weight_plane + column * depth;
      multiply_panel({.rows = chunk.size(),
                      .depth = depth,
                      .columns = columns,
                      .a = {.data = inputs + plane * in.plane_step, .row_step = in.row_step},
                      .b = panel,
                      .b_step = width,
                      .c = outputs + plane * out.plane_step + column,
                      .c_step = out.row_step,
                      .upcoming = {.start = panel + depth * width, .rows = 1, .row_floats = depth * width}});
    });
    tiling.transform_outputs(chunk, outputs, operands.epilogue, operands.out(0));
  });
}

Kernel convolution_kernel(const Tiling& tiling, bool reversed) {
  return {.run = [tiling](const Operands& operands) { convolve(tiling, operands); },
          .scratch_bytes = float_bytes(tiling.planes_floats()),
          .pack =
              [tiling, reversed](const Operands& operands) {
                transform_weights(tiling, reversed, operands.in(1), operands.packed_floats());
              },
          .packed_bytes = float_bytes(kWinogradPlanes * weight_plane_floats(tiling))};
}

// The gradient of the transformed weights is summed over all tiles, and transformed back once.
void sum_kernel_gradient(const Tiling& tiling, const Planes& sum, const Operands& operands) {
  const Planes& in = tiling.input_planes();
  const Planes& out = tiling.output_planes();
  float* inputs = operands.scratch_as();
  float* gradients = inputs + in.floats();
  float* sums = gradients + out.floats();
  tiling.for_each_chunk([&](Range chunk) {
    tiling.transform_inputs(chunk, operands.in(0), inputs);
    tiling.transform_output_gradients(chunk, operands.in(1), gradients);
    tiling.for_each_panel([&](int64_t plane, int64_t column, int64_t columns) {
      multiply_panel({.rows = tiling.in_channels(),
                      .depth = chunk.size(),
                      .columns = columns,
                      .a = {.data = inputs + plane * in.plane_step, .row_step = 1, .column_step = in.row_step},
                      .b = gradients + plane * out.plane_step + column,
                      .b_step = out.row_step,
                      .c = sums + plane * sum.plane_step + column,
                      .c_step = sum.row_step,
                      .accumulate = chunk.begin > 0});
    });
  });
  const int64_t outs = tiling.out_channels();
  const CellOffsets tap_cells = evenly_spaced(tiling.in_channels() * outs);
  run_in_parts(tiling.pool(), tiling.in_channels(), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      simd::winograd_transform(Transform::kKernelGradient, sums + row * sum.row_step, sum.cells,
                               operands.out(0) + row * outs, tap_cells, outs);
    }
  });
}

// The axis of the convolution that takes dy back to dx.
WindowAxis reverse(const WindowAxis& axis) {
  return {.input = axis.output(),
          .size = axis.size,
          .pad_before = axis.size - 1 - axis.pad_before,
          .pad_after = axis.size - 1 - axis.pad_after};
}

}  // namespace

Kernel winograd_conv(const ConvGeometry& geometry, ThreadPool& pool) {
  return convolution_kernel(Tiling(geometry, pool), false);
}

Kernel winograd_conv_input_gradient(const ConvGeometry& geometry, ThreadPool& pool) {
  const ConvGeometry reversed{.batch = geometry.batch,
                              .in_channels = geometry.out_channels,
                              .out_channels = geometry.in_channels,
                              .window = {reverse(geometry.window.rows), reverse(geometry.window.columns)}};
  return convolution_kernel(Tiling(reversed, pool), true);
}

Kernel winograd_conv_kernel_gradient(const ConvGeometry& geometry, ThreadPool& pool) {
  const Tiling tiling(geometry, pool);
  const Planes sum(geometry.in_channels, geometry.out_channels);
  return {.run = [tiling, sum](const Operands& operands) { sum_kernel_gradient(tiling, sum, operands); },
          .scratch_bytes = float_bytes(tiling.planes_floats() + sum.floats())};
}

}  // namespace cnnbench::cpu
