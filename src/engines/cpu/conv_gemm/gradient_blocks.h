#pragma once

#include <algorithm>
#include <cstdint>

#include "engines/cpu/rows.h"
#include "graph/graph.h"

namespace cnnbench::engines::cpu {

// Cuts a weight gradient, a matrix with a column for each output channel, into tasks. A task adds chunk
// after chunk of pixels into one block of it.
class GradientBlocks {
 public:
  // Smaller blocks would fit a nearer cache, but copy each pixel more often, and measured slower.
  static constexpr int64_t kMostRows = 528;
  static constexpr int64_t kMostColumns = 512;

  // A task's ranges begin at multiples of these.
  struct Units {
    int64_t pixels;  // must divide their number
    int64_t rows;
    int64_t columns;
  };

  struct Task {
    Range pixels;
    Range rows;
    Range columns;
    float* buffer = nullptr;  // the thread's own
    float* result = nullptr;  // a whole gradient, of which the task writes its block
  };

  GradientBlocks(const ConvGeometry& geometry, Units units, ThreadPool& pool);

  // Of the largest block.
  int64_t rows() const { return block_rows_; }
  int64_t columns() const { return block_columns_; }

  int64_t scratch_bytes(int64_t buffer_floats) const {
    return float_bytes(pool_.threads() * buffer_floats + (splits_ - 1) * rows_ * columns_);
  }

  // Calls sum_block(task) in parallel, and leaves the gradient in the first output.
  template <typename SumBlock>
  void run(const Operands& operands, int64_t buffer_floats, const SumBlock& sum_block) const {
    const int64_t size = rows_ * columns_;
    float* partials = operands.scratch_as() + pool_.threads() * buffer_floats;
    pool_.run(splits_ * blocks(), [&](int64_t task, int thread) {
      const int64_t split = task / blocks();
      const int64_t row = task % blocks() / column_blocks() * block_rows_;
      const int64_t column = task % column_blocks() * block_columns_;
      const Range units = even_part(pixels_ / pixel_unit_, splits_, split);
      sum_block(Task{.pixels = {units.begin * pixel_unit_, units.end * pixel_unit_},
                     .rows = {row, std::min(row + block_rows_, rows_)},
                     .columns = {column, std::min(column + block_columns_, columns_)},
                     .buffer = operands.scratch_as() + thread * buffer_floats,
                     .result = split == 0 ? operands.out(0) : partials + (split - 1) * size});
    });
    add_partial_sums(
        pool_,
        {.sums = operands.out(0), .count = size, .partials = Rows::of(partials, size), .parts = splits_ - 1});
  }

 private:
  int64_t column_blocks() const { return divide_up(columns_, block_columns_); }
  int64_t blocks() const { return divide_up(rows_, block_rows_) * column_blocks(); }

  ThreadPool& pool_;
  int64_t pixel_unit_;
  int64_t pixels_;
  int64_t rows_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t splits_ = 1;  // of the pixels
};

}  // namespace cnnbench::engines::cpu
