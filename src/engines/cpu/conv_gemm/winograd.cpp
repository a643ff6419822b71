#include <algorithm>
#include <array>
#include <span>

#include "engines/cpu/conv_gemm/algorithms.h"
#include "engines/cpu/conv_gemm/panels.h"
#include "engines/cpu/conv_gemm/winograd_tiling.h"
#include "engines/cpu/simd/channels.h"

namespace cnnbench::engines::cpu {
namespace {

using simd::CellOffsets;
using Chunk = WinogradTiling::Chunk;
using Panel = WinogradTiling::Panel;
using Transform = simd::WinogradTransform;

// Transformed weights are planes, each a row of panels of [steps(in_channels), panel_width()].
int64_t weight_plane_floats(const WinogradTiling& tiling) {
  return padded_row(tiling.steps(tiling.in_channels()) *
                    round_up(tiling.out_channels(), simd::panel_width()));
}

// With `reversed`, the weights are those of the convolution whose input gradient `tiling` describes.
void transform_weights(const WinogradTiling& tiling, bool reversed, const float* weights, float* planes) {
  constexpr int64_t kSliceRows = 16;
  const int64_t ins = tiling.in_channels();
  const int64_t outs = tiling.out_channels();
  const int64_t width = simd::panel_width();
  const int64_t side = simd::sizes_of(tiling.scheme()).taps;
  const int64_t tap_count = side * side;
  const int64_t slices = divide_up(ins, kSliceRows);
  const CellOffsets tap_cells = evenly_spaced(kSliceRows * width);
  const CellOffsets plane_cells = evenly_spaced(weight_plane_floats(tiling));
  tiling.pool().run(divide_up(outs, width) * slices, [&](int64_t task, int /*thread*/) {
    const int64_t column = task / slices * width;
    const int64_t row = task % slices * kSliceRows;
    const int64_t rows = std::min(kSliceRows, ins - row);
    alignas(64)
        std::array<float, simd::kMostWinogradTaps * simd::kMostWinogradTaps * kSliceRows * simd::kWidestPanel>
            taps;
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      const simd::Strided source = reversed
                                       ? simd::Strided{weights + (tap_count - 1 - tap) * ins * outs, 1, ins}
                                       : simd::Strided{weights + tap * ins * outs, outs, 1};
      simd::pack_panel(source.from(row, column), rows, std::min(width, outs - column), &taps[tap_cells[tap]]);
    }
    float* const panel = planes + column * tiling.steps(ins);
    const int64_t together = tiling.pairs() ? 1 : rows;
    for (int64_t i = 0; i < rows; i += together) {
      simd::winograd_transform(tiling.scheme(), Transform::kKernel,
                               {&taps[i * width], tap_cells, panel + (tiling.steps(row + i + 1) - 1) * width,
                                plane_cells, together * width, tiling.form_of_row(i)});
    }
  });
}

void convolve(const WinogradTiling& tiling, const Operands& operands) {
  const Planes& in = tiling.input_planes();
  const Planes& out = tiling.output_planes();
  const int64_t depth = tiling.steps(tiling.in_channels());
  const int64_t width = simd::panel_width();
  const int64_t weight_plane = weight_plane_floats(tiling);
  tiling.for_each_chunk(operands.scratch_as(), [&](const Chunk& chunk) {
    tiling.transform_inputs(chunk, operands.inputs[0]);
    tiling.for_each_panel(
        chunk, chunk.tiles.size(), operands.inputs[0], {operands.outputs[0], 0}, [&](const Panel& at) {
          const float* panel = operands.packed_floats() + at.weight_plane * weight_plane + at.column * depth;
          multiply_panel(
              {.rows = at.rows.size(),
               .depth = depth,
               .columns = at.columns,
               .pairs = tiling.pairs(),
               .a = {.data = chunk.inputs + at.plane * in.plane_step + at.rows.begin * in.row_step,
                     .row_step = in.row_step},
               .b = panel,
               .b_step = width,
               .c = chunk.outputs + at.plane * out.plane_step + at.rows.begin * out.row_step + at.column,
               .c_step = out.row_step},
              {Upcoming::contiguous(panel + depth * width, depth * width)});
        });
    tiling.transform_outputs(chunk, operands.epilogue, operands.outputs[0]);
  });
}

Kernel convolution_kernel(const WinogradProblem& problem, bool reversed, ThreadPool& pool) {
  const ConvGeometry& geometry = problem.geometry;
  // More channels mean more weights to stream past each chunk, and from further away.
  const int64_t fewest_tiles =
      std::max<int64_t>(2 * simd::kTileRows, std::min(geometry.in_channels, geometry.out_channels) / 4);
  const WinogradTiling tiling(problem, WinogradTiling::Depth::kChannels,
                              {.fewest_tiles = fewest_tiles, .parts = balanced_tasks(pool)}, pool);
  return {.run = [tiling](const Operands& operands) { convolve(tiling, operands); },
          .scratch_bytes = float_bytes(tiling.scratch_floats()),
          .pack =
              [tiling, reversed](const Operands& operands) {
                transform_weights(tiling, reversed, operands.in(1), operands.packed_floats());
              },
          .packed_bytes = float_bytes(tiling.weight_planes() * weight_plane_floats(tiling))};
}

// Sums the gradient of the transformed weights over the tiles of each part, into a `sum` of its own.
void sum_over_tiles(const WinogradTiling& tiling, const Planes& sum, const Operands& operands, float* sums) {
  const Planes& in = tiling.input_planes();
  const Planes& out = tiling.output_planes();
  tiling.for_each_chunk(operands.scratch_as(), [&](const Chunk& chunk) {
    tiling.transform_inputs(chunk, operands.inputs[0]);
    tiling.transform_output_gradients(chunk, operands.inputs[1]);
    tiling.for_each_panel(
        chunk, tiling.in_channels(), operands.inputs[0], {operands.inputs[1], 1}, [&](const Panel& at) {
          const float* inputs = chunk.inputs + at.plane * in.plane_step;
          const float* gradients = chunk.outputs + at.plane * out.plane_step;
          const int64_t panel = at.column / simd::panel_width();
          const int64_t panels = divide_up(tiling.out_channels(), simd::panel_width());
          multiply_panel(
              {.rows = at.rows.size(),
               .depth = tiling.steps(chunk.tiles.size()),
               .columns = at.columns,
               .pairs = tiling.pairs(),
               .a = {.data = inputs + at.rows.begin, .row_step = 1, .column_step = in.row_step},
               .b = gradients + at.column,
               .b_step = out.row_step,
               .c = sums + chunk.part * sum.floats() + at.weight_plane * sum.plane_step +
                    at.rows.begin * sum.row_step + at.column,
               .c_step = sum.row_step,
               .accumulate = !chunk.opens_part || !at.opens_weights},
              {Upcoming::contiguous(inputs + in.plane_step, in.plane_step).part(panel, panels),
               Upcoming::contiguous(gradients + out.plane_step, out.plane_step).part(panel, panels)});
        });
  });
}

// Adds the parts' sums up, and transforms them back.
void finish_weight_gradient(const WinogradTiling& tiling, const Planes& sum, float* sums, float* gradient) {
  const int64_t outs = tiling.out_channels();
  const CellOffsets tap_cells = evenly_spaced(tiling.in_channels() * outs);
  run_in_parts(tiling.pool(), tiling.in_channels(), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* first = sums + row * sum.row_step;
      for (int64_t part = 1; part < tiling.parts(); ++part) {
        for (const int64_t cell : std::span(sum.cells).first(sum.count)) {
          simd::add_into(first + cell, first + part * sum.floats() + cell, outs);
        }
      }
      simd::winograd_transform(tiling.scheme(), Transform::kWeightGradient,
                               {first, sum.cells, gradient + row * outs, tap_cells, outs});
    }
  });
}

}  // namespace

Kernel winograd_conv(const WinogradProblem& problem, ThreadPool& pool) {
  return convolution_kernel(problem, false, pool);
}

Kernel winograd_conv_input_gradient(const WinogradProblem& problem, ThreadPool& pool) {
  return convolution_kernel(problem.reversed(), true, pool);
}

Kernel winograd_conv_weight_gradient(const WinogradProblem& problem, ThreadPool& pool) {
  constexpr int64_t kLargestOwnSumBytes = 1 << 20;
  const int64_t side = simd::sizes_of(problem.scheme).weights;
  const Planes sum(side * side, problem.geometry.in_channels, problem.geometry.out_channels);
  const int64_t parts = float_bytes(sum.floats()) <= kLargestOwnSumBytes ? 2 * pool.threads() : 0;
  // The tiles are the depth of these GEMMs, and a short one cannot pay for adding into the sum.
  const int64_t fewest_tiles = problem.precision == Precision::kBf16 ? 96 : 48;
  const WinogradTiling tiling(problem, WinogradTiling::Depth::kTiles,
                              {.fewest_tiles = fewest_tiles, .parts = parts}, pool);
  return {.run =
              [tiling, sum](const Operands& operands) {
                float* sums = operands.scratch_as() + tiling.scratch_floats();
                sum_over_tiles(tiling, sum, operands, sums);
                finish_weight_gradient(tiling, sum, sums, operands.out(0));
              },
          .scratch_bytes = float_bytes(tiling.scratch_floats() + tiling.parts() * sum.floats())};
}

}  // namespace cnnbench::engines::cpu
