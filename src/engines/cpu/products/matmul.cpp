#include <algorithm>

#include "engines/cpu/products/algorithms.h"
#include "engines/cpu/products/panels.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

simd::Strided matrix_of(const float* data, int64_t rows, int64_t columns, bool transposed) {
  return transposed ? simd::Strided{data, 1, rows} : simd::Strided{data, columns, 1};
}

// Each task makes a block of C, and copies the rows of B that it needs into panels as it goes. Those rows
// should be contiguous.
Kernel by_panels_of_b(const MatMul& op, MatMul::Sizes sizes, ThreadPool& pool) {
  constexpr int64_t kChunkDepth = 128;
  constexpr int64_t kBlockRows = 192;
  constexpr int64_t kPackedRows = 4;
  const int64_t width = simd::panel_width();
  const int64_t row_blocks = divide_up(sizes.rows, kBlockRows);
  const int64_t panels = divide_up(sizes.columns, width);
  const int64_t column_blocks = std::min(
      panels, std::max(divide_up(sizes.columns, 512), divide_up(4 * int64_t{pool.threads()}, row_blocks)));
  const int64_t block_floats = divide_up(panels, column_blocks) * width * kChunkDepth;
  const auto run_block = [=](const Operands& o, int64_t task, float* packed) {
    const int64_t top = task / column_blocks * kBlockRows;
    const Range block = even_part(panels, column_blocks, task % column_blocks);
    const simd::Strided a = matrix_of(o.in(0), sizes.rows, sizes.depth, op.transpose_a);
    const simd::Strided b = matrix_of(o.in(1), sizes.depth, sizes.columns, op.transpose_b);
    for (int64_t k = 0; k < sizes.depth; k += kChunkDepth) {
      const int64_t depth = std::min(kChunkDepth, sizes.depth - k);
      // Along the rows of B, so that memory is read in order.
      for (int64_t row = 0; row < depth; row += kPackedRows) {
        for (int64_t panel = block.begin; panel < block.end; ++panel) {
          simd::pack_panel(b.from(k + row, panel * width), std::min(kPackedRows, depth - row),
                           std::min(width, sizes.columns - panel * width),
                           packed + ((panel - block.begin) * kChunkDepth + row) * width);
        }
      }
      for (int64_t panel = block.begin; panel < block.end; ++panel) {
        const int64_t column = panel * width;
        const int64_t columns = std::min(width, sizes.columns - column);
        multiply_panel({.rows = std::min(kBlockRows, sizes.rows - top),
                        .depth = depth,
                        .columns = columns,
                        .a = a.from(top, k),
                        .b = packed + (panel - block.begin) * kChunkDepth * width,
                        .b_step = width,
                        .c = o.out(0) + top * sizes.columns + column,
                        .c_step = sizes.columns,
                        .accumulate = k > 0});
      }
    }
  };
  return {.run =
              [=, &pool](const Operands& o) {
                pool.run(row_blocks * column_blocks, [&](int64_t task, int thread) {
                  run_block(o, task, o.scratch_as() + thread * block_floats);
                });
              },
          .scratch_bytes = float_bytes(pool.threads() * block_floats)};
}

// transpose(C) = transpose(B) * transpose(A), so that only the small A and C have to be transposed, and B is
// read in place.
Kernel by_rows_of_transposed_b(const MatMul& op, MatMul::Sizes sizes, ThreadPool& pool) {
  constexpr int64_t kChunkDepth = 1024;
  constexpr int64_t kBlockRows = 48;
  const int64_t width = simd::panel_width();
  const int64_t panels = divide_up(sizes.rows, width);
  const int64_t packed_floats = panels * sizes.depth * width;
  const auto examples_in = [=](int64_t panel) { return std::min(width, sizes.rows - panel * width); };
  const auto run_block = [=](const Operands& o, Range rows, float* block) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t k = 0; k < sizes.depth; k += kChunkDepth) {
        multiply_panel({.rows = rows.size(),
                        .depth = std::min(kChunkDepth, sizes.depth - k),
                        .columns = examples_in(panel),
                        .a = {.data = o.in(1) + rows.begin * sizes.depth + k, .row_step = sizes.depth},
                        .b = o.scratch_as() + (panel * sizes.depth + k) * width,
                        .b_step = width,
                        .c = block,
                        .c_step = width,
                        .accumulate = k > 0});
      }
      for (int64_t example = 0; example < examples_in(panel); ++example) {
        for (int64_t row = 0; row < rows.size(); ++row) {
          o.out(0)[(panel * width + example) * sizes.columns + rows.begin + row] =
              block[row * width + example];
        }
      }
    }
  };
  return {.run =
              [=, &pool](const Operands& o) {
                const simd::Strided a = matrix_of(o.in(0), sizes.depth, sizes.rows, !op.transpose_a);
                pool.run_ranges(sizes.depth, 128, [&](Range depth) {
                  for (int64_t panel = 0; panel < panels; ++panel) {
                    simd::pack_panel(a.from(depth.begin, panel * width), depth.size(), examples_in(panel),
                                     o.scratch_as() + (panel * sizes.depth + depth.begin) * width);
                  }
                });
                pool.run(divide_up(sizes.columns, kBlockRows), [&](int64_t task, int thread) {
                  run_block(o, {task * kBlockRows, std::min((task + 1) * kBlockRows, sizes.columns)},
                            o.scratch_as() + packed_floats + thread * kBlockRows * width);
                });
              },
          .scratch_bytes = float_bytes(packed_floats + pool.threads() * kBlockRows * width)};
}

}  // namespace

Kernel streamed_matmul(const MatMul& op, MatMul::Sizes sizes, ThreadPool& pool) {
  return op.transpose_b ? by_rows_of_transposed_b(op, sizes, pool) : by_panels_of_b(op, sizes, pool);
}

}  // namespace cnnbench::cpu
