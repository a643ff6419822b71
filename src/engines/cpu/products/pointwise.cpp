#include <algorithm>
#include <array>
#include <cstring>

#include "engines/cpu/products/algorithms.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

using simd::kTileRows;

// The weights that a thread keeps in its L2 cache while pixels stream past them.
constexpr int64_t kGroupBytes = 256 << 10;
constexpr int64_t kFewRows = 256;

// C = A * B, where A and C each have a row for every output pixel of the convolution.
class PointwiseProduct {
 public:
  enum class Direction : uint8_t { kForward, kBackward };

  PointwiseProduct(const ConvGeometry& geometry, Direction direction, const Context& context)
      : window_(geometry.window),
        forward_(direction == Direction::kForward),
        pairs_(context.precision == Precision::kBf16),
        norm_(partner_of(context)),
        pool_(context.pool),
        rows_(geometry.output_shape().rows()),
        channels_(forward_ ? geometry.in_channels : geometry.out_channels),
        depth_(pairs_ ? channels_ / 2 : channels_),
        columns_(forward_ ? geometry.out_channels : geometry.in_channels),
        width_(simd::panel_width()),
        panels_(divide_up(columns_, width_)) {
    const int64_t tiles = divide_up(rows_, kTileRows);
    group_panels_ = std::max<int64_t>(kGroupBytes / float_bytes(depth_ * width_), 1);
    // With few pixels, each panel should come from memory once, to one thread, and while the one before it is
    // in use.
    streams_weights_ = !norm_ && rows_ <= kFewRows && panels_ >= 2 * pool_.threads();
    if (streams_weights_) {
      column_parts_ = std::min(panels_ / 2, 2 * int64_t{pool_.threads()});
      group_panels_ = 1;
    } else {
      const int64_t keep_threads_busy = divide_up(2 * pool_.threads(), norm_ ? norm_->sums().bands() : tiles);
      column_parts_ = std::min(panels_, std::max(divide_up(panels_, group_panels_), keep_threads_busy));
      row_parts_ =
          norm_ ? norm_->sums().bands() : std::min(tiles, divide_up(balanced_tasks(pool_), column_parts_));
    }
  }

  int64_t packed_bytes() const { return float_bytes(panels_ * depth_ * width_); }

  void pack(const Operands& operands) const {
    constexpr int64_t kRowsPerTask = 128;
    const simd::Strided weights{
        .data = operands.in(1), .row_step = forward_ ? columns_ : 1, .column_step = forward_ ? 1 : channels_};
    const int64_t slices = divide_up(channels_, kRowsPerTask);
    pool_.run(slices * panels_, [&](int64_t task, int /*thread*/) {
      const int64_t panel = task / slices;
      const int64_t row = task % slices * kRowsPerTask;
      const int64_t rows = std::min(kRowsPerTask, channels_ - row);
      float* packed = operands.packed_floats() + (panel * depth_ + (pairs_ ? row / 2 : row)) * width_;
      alignas(64) std::array<float, kRowsPerTask * simd::kWidestPanel> unpaired;
      simd::pack_panel(weights.from(row, panel * width_), rows, columns_in(panel),
                       pairs_ ? unpaired.data() : packed);
      if (pairs_) {
        simd::pair_rows(Rows::of(unpaired.data(), width_), rows, width_, Rows::of(packed, width_));
      }
    });
  }

  void run(const Operands& operands) const {
    if (norm_) {
      norm_->begin(*operands.partner);
    }
    pool_.run(column_parts_ * row_parts_, [&](int64_t task, int /*thread*/) {
      const Range tiles = even_part(divide_up(rows_, kTileRows), row_parts_, task % row_parts_);
      const Range panels = even_part(panels_, column_parts_, task / row_parts_);
      for (int64_t first = panels.begin; first < panels.end; first += group_panels_) {
        const Range group{first, std::min(first + group_panels_, panels.end)};
        if (norm_) {
          multiply_and_sum(*norm_, operands, task % row_parts_, tiles, group);
        } else {
          multiply_group(operands, tiles, group, {});
        }
      }
    });
  }

 private:
  int64_t columns_in(int64_t panel) const { return std::min(width_, columns_ - panel * width_); }

  int64_t input_pixel(int64_t output_pixel) const {
    return window_.rows.stride == 1 && window_.columns.stride == 1 ? output_pixel
                                                                   : window_.corner(output_pixel);
  }

  // A strip at a time, which is summed while it is in the cache.
  void multiply_and_sum(const NormPasses& norm, const Operands& operands, int64_t band, Range tiles,
                        Range panels) const {
    constexpr int64_t kStripFloats = 16 << 10;
    const Range columns{panels.begin * width_, std::min(panels.end * width_, columns_)};
    const int64_t strip_tiles = std::clamp<int64_t>(kStripFloats / (kTileRows * columns.size()), 8,
                                                    ChannelSums::kMostRows / kTileRows);
    for (int64_t first = tiles.begin; first < tiles.end; first += strip_tiles) {
      const Range strip{first, std::min(first + strip_tiles, tiles.end)};
      multiply_group(operands, strip, panels, norm.also_summed(*operands.partner));
      const Range rows{strip.begin * kTileRows, std::min(strip.end * kTileRows, rows_)};
      norm.sum(*operands.partner,
               {.band = band, .opens_band = first == tiles.begin, .patch = {rows, columns}});
    }
  }

  // Draws into the cache the part of `matrix` that corresponds to a tile of C.
  void prefetch_tile(Rows matrix, int64_t top, int64_t column) const {
    const int64_t row_bytes = matrix.from(0, width_).data - matrix.data;
    for (int64_t row = top; row < top + kTileRows; ++row) {
      for (int64_t offset = 0; offset < row_bytes; offset += 64) {
        __builtin_prefetch(matrix.from(row, column).data + offset, 0, 2);
      }
    }
  }

  void multiply_group(const Operands& operands, Range tiles, Range panels,
                      const std::array<Rows, 2>& wanted_next) const {
    // The calls of one tile between them prefetch the next one's rows of A; or all together, the next panel.
    const int64_t share_bytes = streams_weights_ ? float_bytes(depth_ * width_) / tiles.size()
                                                 : float_bytes(kTileRows * depth_) / panels.size();
    const float* next_panel = operands.packed_floats() + panels.end * width_ * depth_;
    simd::Tile tile{.depth = depth_,
                    .pairs = pairs_,
                    .b_step = width_,
                    .prefetch = {.address = reinterpret_cast<uintptr_t>(next_panel),
                                 .step_bytes = divide_up(share_bytes, depth_)}};
    for (int64_t index = tiles.begin; index < tiles.end; ++index) {
      for (int64_t row = 0; row < kTileRows; ++row) {
        const int64_t pixel = std::min(index * kTileRows + row, rows_ - 1);
        tile.a[row] = operands.in(0) + (forward_ ? input_pixel(pixel) : pixel) * depth_;
        tile.c_offsets[row] = (forward_ ? pixel : input_pixel(pixel)) * operands.outputs[0].pitch;
      }
      if (!streams_weights_) {
        tile.prefetch.address = reinterpret_cast<uintptr_t>(tile.a.back() + depth_);
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t column = panel * width_;
        tile.columns = columns_in(panel);
        tile.b = operands.packed_floats() + column * depth_;
        tile.c = operands.outputs[0].from(0, column);
        tile.epilogue = operands.epilogue.from(0, column);
        for (const Rows matrix : wanted_next) {
          if (matrix) {
            prefetch_tile(matrix, index * kTileRows, column);
          }
        }
        simd::multiply_tile(tile);
        tile.prefetch.address += share_bytes;
      }
    }
  }

  Window window_;
  bool forward_;
  bool pairs_;
  std::optional<NormPasses> norm_;  // that wants the sums of C
  ThreadPool& pool_;
  int64_t rows_;
  int64_t channels_;  // of A
  int64_t depth_;
  int64_t columns_;
  int64_t width_;
  int64_t panels_;
  bool streams_weights_ = false;
  int64_t group_panels_ = 1;
  int64_t column_parts_ = 1;
  int64_t row_parts_ = 1;
};

Kernel kernel_of(const PointwiseProduct& product) {
  return {.run = [product](const Operands& operands) { product.run(operands); },
          .pack = [product](const Operands& operands) { product.pack(operands); },
          .packed_bytes = product.packed_bytes()};
}

// The pixels that a strided window steps over have no gradient but the addend.
void fill_skipped_pixels(const ConvGeometry& geometry, const Operands& operands, ThreadPool& pool) {
  const Window& window = geometry.window;
  const Rows addend = operands.epilogue.addend;
  const Rows dx = operands.outputs[0];
  const int64_t pixel_bytes = dx.from(1).data - dx.data;
  if (addend.data == dx.data) {
    return;
  }
  pool.run(geometry.batch * window.rows.input, [&](int64_t line, int /*thread*/) {
    const bool row_is_hit = line % window.rows.input % window.rows.stride == 0;
    for (int64_t column = 0; column < window.columns.input; ++column) {
      const int64_t pixel = line * window.columns.input + column;
      if (row_is_hit && column % window.columns.stride == 0) {
        continue;
      }
      if (addend) {
        std::memcpy(dx.from(pixel).data, addend.from(pixel).data, pixel_bytes);
      } else {
        std::memset(dx.from(pixel).data, 0, pixel_bytes);
      }
    }
  });
}

}  // namespace

Kernel pointwise_conv(const ConvGeometry& geometry, const Context& context) {
  return kernel_of(PointwiseProduct(geometry, PointwiseProduct::Direction::kForward, context));
}

Kernel pointwise_conv_input_gradient(const ConvGeometry& geometry, const Context& context) {
  Kernel kernel = kernel_of(PointwiseProduct(geometry, PointwiseProduct::Direction::kBackward, context));
  if (geometry.input_shape().rows() != geometry.output_shape().rows()) {
    kernel.run = [multiply = kernel.run, geometry, &pool = context.pool](const Operands& operands) {
      fill_skipped_pixels(geometry, operands, pool);
      multiply(operands);
    };
  }
  return kernel;
}

}  // namespace cnnbench::cpu
