#include "engines/cpu/products/gradient_blocks.h"

namespace cnnbench::cpu {
namespace {

constexpr int64_t kFewestSplitPixels = 96;
constexpr int64_t kPixelsPerPartial = 1024;  // with fewer, narrower blocks cost less than partial results

// A multiple of `unit` that cuts `total` into nearly equal blocks of at most about `largest`.
int64_t even_block(int64_t total, int64_t largest, int64_t unit) {
  return round_up(divide_up(total, divide_up(total, largest)), unit);
}

}  // namespace

GradientBlocks::GradientBlocks(const ConvGeometry& geometry, Units units, ThreadPool& pool)
    : pool_(pool),
      pixel_unit_(units.pixels),
      pixels_(geometry.output_shape().rows()),
      rows_(geometry.kernel_shape().rows()),
      columns_(geometry.out_channels),
      block_rows_(even_block(rows_, kMostRows, units.rows)),
      block_columns_(even_block(columns_, kMostColumns, units.columns)) {
  // Few blocks cannot occupy every thread. Then they are narrowed, and the pixels are split too, at the
  // price of partial results.
  const auto occupies_threads = [&](int64_t tasks) {
    return tasks >= 2 * pool_.threads() && tasks * 100 >= round_up(tasks, pool_.threads()) * 93;
  };
  while (blocks() * std::max<int64_t>(pixels_ / kPixelsPerPartial, 1) < 2 * pool_.threads() &&
         block_columns_ > units.columns) {
    block_columns_ = round_up(block_columns_ / 2, units.columns);
  }
  while (!occupies_threads(blocks() * splits_) && (splits_ + 1) * kFewestSplitPixels <= pixels_) {
    ++splits_;
  }
}

}  // namespace cnnbench::cpu
