#include <algorithm>

#include "engines/cpu/conv/algorithms.h"
#include "engines/cpu/conv/products.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

// A task adds chunk after chunk of pixels into one block of the result. Smaller blocks would fit a nearer
// cache, but copy each pixel more often, and measured slower.
constexpr int64_t kChunkPixels = 256;
constexpr int64_t kBlockRows = 528;
constexpr int64_t kBlockColumns = 512;

// dkernel = transpose(patches) * dy, where a patch is all that lies under one window, in the kernel's order.
class GatheredKernelGradient {
 public:
  GatheredKernelGradient(const ConvGeometry& geometry, ThreadPool& pool)
      : window_(geometry.window),
        pool_(pool),
        in_channels_(geometry.in_channels),
        pixels_(geometry.output_shape().rows()),
        rows_(geometry.kernel_shape().rows()),
        columns_(geometry.out_channels),
        width_(simd::panel_width()),
        block_rows_(even_block(rows_, kBlockRows, simd::kTileRows)),
        block_columns_(even_block(columns_, kBlockColumns, width_)),
        column_blocks_(divide_up(columns_, block_columns_)),
        blocks_(divide_up(rows_, block_rows_) * column_blocks_),
        patch_step_(padded_row(block_rows_)) {
    // Few blocks cannot occupy every thread. Then the pixels are split too, at the price of partial results.
    const auto occupies_threads = [&](int64_t tasks) {
      return tasks >= 2 * pool.threads() && tasks * 100 >= round_up(tasks, pool.threads()) * 93;
    };
    while (!occupies_threads(blocks_ * splits_) && (splits_ + 1) * kChunkPixels <= pixels_) {
      ++splits_;
    }
  }

  int64_t scratch_bytes() const {
    return float_bytes(pool_.threads() * buffer_floats() + (splits_ - 1) * rows_ * columns_);
  }

  void run(const Operands& operands) const {
    const int64_t size = rows_ * columns_;
    float* partials = operands.scratch_as() + pool_.threads() * buffer_floats();
    pool_.run(splits_ * blocks_, [&](int64_t task, int thread) {
      const int64_t split = task / blocks_;
      const int64_t row = task % blocks_ / column_blocks_ * block_rows_;
      const int64_t column = task % column_blocks_ * block_columns_;
      sum_block(operands, even_part(pixels_, splits_, split), {row, std::min(row + block_rows_, rows_)},
                {column, std::min(column + block_columns_, columns_)},
                operands.scratch_as() + thread * buffer_floats(),
                split == 0 ? operands.out(0) : partials + (split - 1) * size);
    });
    add_partial_sums(
        pool_,
        {.sums = operands.out(0), .count = size, .partials = Rows::of(partials, size), .parts = splits_ - 1});
  }

 private:
  // A multiple of `unit` that cuts `total` into nearly equal blocks of at most about `largest`.
  static int64_t even_block(int64_t total, int64_t largest, int64_t unit) {
    return round_up(divide_up(total, divide_up(total, largest)), unit);
  }

  int64_t buffer_floats() const { return kChunkPixels * (patch_step_ + width_); }

  // Copies the part `rows` of each pixel's patch. Within one row of the window, a patch is contiguous in x.
  void gather(const float* x, Range pixels, Range rows, float* patches) const {
    const int64_t line_floats = window_.columns.size * in_channels_;
    const Range lines{rows.begin / line_floats, divide_up(rows.end, line_floats)};
    const int64_t output_columns = window_.columns.output();
    const int64_t output_rows = window_.rows.output();
    int64_t column = pixels.begin % output_columns;
    int64_t row = pixels.begin / output_columns % output_rows;
    int64_t image = pixels.begin / output_columns / output_rows;
    for (int64_t pixel = 0; pixel < pixels.size(); ++pixel) {
      float* patch = patches + pixel * patch_step_;
      const Range down = window_.rows.taps(row);
      const Range across = window_.columns.taps(column);
      if (down.size() * across.size() < window_.cells()) {
        std::fill_n(patch, rows.size(), 0);
      }
      for (int64_t i = std::max(lines.begin, down.begin); i < std::min(lines.end, down.end); ++i) {
        const int64_t begin = std::max(rows.begin, i * line_floats + across.begin * in_channels_);
        const int64_t end = std::min(rows.end, i * line_floats + across.end * in_channels_);
        const int64_t corner =
            (image * window_.rows.input + window_.rows.start(row) + i) * window_.columns.input +
            window_.columns.start(column);
        if (begin < end) {
          std::copy_n(x + (corner * in_channels_ + begin - i * line_floats), end - begin,
                      patch + (begin - rows.begin));
        }
      }
      if (++column == output_columns) {
        column = 0;
        if (++row == output_rows) {
          row = 0;
          ++image;
        }
      }
    }
  }

  // Roughly where gather() will read.
  Upcoming source_of(const float* x, Range pixels, Range rows) const {
    const auto offset_of = [&](int64_t pixel, int64_t patch_element) {
      const int64_t line_floats = window_.columns.size * in_channels_;
      const int64_t corner = window_.corner(std::min(pixel, pixels_ - 1));
      const int64_t line = corner + patch_element / line_floats * window_.columns.input;
      return std::max<int64_t>(line * in_channels_ + patch_element % line_floats, 0);
    };
    const int64_t first = offset_of(pixels.begin, rows.begin);
    const int64_t span = offset_of(pixels.end - 1, rows.end - 1) + 1 - first;
    if (span * 2 < pixels.size() * rows.size() * 3) {
      return Upcoming::contiguous(x + first, span);
    }
    return {.start = x + first,
            .rows = pixels.size(),
            .row_floats = rows.size(),
            .row_step = window_.columns.stride * in_channels_};
  }

  void sum_block(const Operands& operands, Range pixels, Range rows, Range columns, float* buffer,
                 float* result) const {
    float* patches = buffer;
    float* packed = buffer + kChunkPixels * patch_step_;
    const int64_t panel_count = divide_up(columns.size(), width_);
    const int64_t chunks = divide_up(pixels.size(), kChunkPixels);
    for (int64_t index = 0; index < chunks; ++index) {
      const Range part = even_part(pixels.size(), chunks, index);
      const Range chunk{pixels.begin + part.begin, pixels.begin + part.end};
      gather(operands.in(0), chunk, rows, patches);
      const simd::Strided dy{.data = operands.in(1), .row_step = columns_};
      const Upcoming next_x = source_of(operands.in(0), {chunk.end, chunk.end + chunk.size()}, rows);
      const Upcoming next_dy{.start = dy.from(chunk.end, columns.begin).data,
                             .rows = chunk.size(),
                             .row_floats = columns.size(),
                             .row_step = columns_};
      for (int64_t panel = 0; panel < panel_count; ++panel) {
        const int64_t column = columns.begin + panel * width_;
        const int64_t panel_columns = std::min(width_, columns.end - column);
        simd::pack_panel(dy.from(chunk.begin, column), chunk.size(), panel_columns, packed);
        multiply_panel({.rows = rows.size(),
                        .depth = chunk.size(),
                        .columns = panel_columns,
                        .a = {.data = patches, .row_step = 1, .column_step = patch_step_},
                        .b = packed,
                        .b_step = width_,
                        .c = result + rows.begin * columns_ + column,
                        .c_step = columns_,
                        .accumulate = index > 0,
                        .upcoming = {next_x.part(panel, panel_count), next_dy.part(panel, panel_count)}});
      }
    }
  }

  Window window_;
  ThreadPool& pool_;
  int64_t in_channels_;
  int64_t pixels_;
  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t column_blocks_;
  int64_t blocks_;
  int64_t patch_step_;
  int64_t splits_ = 1;
};

}  // namespace

Kernel gathered_conv_kernel_gradient(const ConvGeometry& geometry, ThreadPool& pool) {
  const GatheredKernelGradient gradient(geometry, pool);
  return {.run = [gradient](const Operands& operands) { gradient.run(operands); },
          .scratch_bytes = gradient.scratch_bytes()};
}

}  // namespace cnnbench::cpu
