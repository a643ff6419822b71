#include "engines/cpu/simd/strassen.h"

#include <algorithm>
#include <array>

#include "engines/cpu/products/algorithms.h"
#include "engines/cpu/products/panels.h"
#include "engines/cpu/products/pointwise_pixels.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

// C = A * B, where A and C each have a row for every output pixel of the convolution. The upper quarters of
// A and C are the even pixels, and the lower the odd; the right quarters of B and C are every second panel.
// So a strip of pixels and a pair of panels are a whole problem, and their sums never leave the cache.
class StrassenProduct {
 public:
  StrassenProduct(const ConvGeometry& geometry, const Context& context)
      : geometry_(geometry),
        forward_(context.node.is<Conv>()),
        source_(norm_to_write(context)),
        norm_(norm_to_sum(context)),
        pool_(context.pool),
        tiles_(geometry.output_shape().rows() / 2),
        depth_((forward_ ? geometry.in_channels : geometry.out_channels) / 2),
        columns_(forward_ ? geometry.out_channels : geometry.in_channels),
        width_(simd::panel_width()),
        panel_pairs_(columns_ / (2 * width_)),
        bands_(norm_ ? norm_->sums().bands()
                     : std::min(divide_up(tiles_.count, kStripTiles), balanced_tasks(pool_))),
        column_parts_(source_ ? 1 : std::min(panel_pairs_, divide_up(2 * pool_.threads(), bands_))) {}

  int64_t packed_bytes() const { return float_bytes(panel_pairs_ * simd::kStrassenProducts * panel_step()); }
  int64_t scratch_bytes() const { return float_bytes(pool_.threads() * buffer_floats()); }

  void pack(const Operands& operands) const {
    constexpr int64_t kRowsPerTask = 64;
    const simd::Strided weights{.data = operands.in(1),
                                .row_step = forward_ ? columns_ : 1,
                                .column_step = forward_ ? 1 : 2 * depth_};
    const int64_t slices = divide_up(depth_, kRowsPerTask);
    pool_.run(slices * panel_pairs_, [&](int64_t task, int /*thread*/) {
      const int64_t pair = task / slices;
      const int64_t first = task % slices * kRowsPerTask;
      const int64_t count = std::min(kRowsPerTask, depth_ - first);
      // The quarters, as panels: upper left, lower left, upper right, lower right.
      alignas(64) std::array<float, 4 * kRowsPerTask * simd::kWidestPanel> panels;
      for (int64_t quarter = 0; quarter < 4; ++quarter) {
        simd::pack_panel(weights.from(quarter % 2 * depth_ + first, (2 * pair + quarter / 2) * width_), count,
                         width_, panels.data() + quarter * count * width_);
      }
      std::array<int64_t, 2 * kRowsPerTask> rows;
      for (int64_t row = 0; row < 2 * count; ++row) {
        rows[row] = row % 2 * count + row / 2;
      }
      simd::Sevenfold sums = panels_of(operands, pair);
      sums.data += first * width_;
      simd::split_quarters(simd::Factor::kB,
                           {.matrix = Rows::of(panels.data(), width_),
                            .rows = std::span(rows).first(2 * count),
                            .columns = width_,
                            .right = 2 * count * width_},
                           sums);
    });
  }

  void run(const Operands& operands) const {
    if (norm_) {
      norm_->begin(*operands.later_partner);
    }
    pool_.run(bands_ * column_parts_, [&](int64_t task, int thread) {
      const int64_t band = task % bands_;
      const Range tiles = even_part(tiles_.count, bands_, band);
      const int64_t strips = divide_up(tiles.size(), kStripTiles);
      for (int64_t index = 0; index < strips; ++index) {
        const Range part = even_part(tiles.size(), strips, index);
        const Range pixels{2 * tiles_.top(tiles.begin + part.begin), 2 * tiles_.top(tiles.begin + part.end)};
        multiply_strip(operands, {.band = band, .opens_band = index == 0, .patch = {.rows = pixels}},
                       even_part(panel_pairs_, column_parts_, task / bands_),
                       operands.scratch_as() + thread * buffer_floats());
      }
    });
  }

 private:
  // With fewer, a panel is used too little for each time that it is fetched.
  static constexpr int64_t kStripTiles = 6;
  static constexpr int64_t kStripRows = kStripTiles * simd::kTileRows;  // of a quarter
  static constexpr int64_t kSummedColumns = 256;                        // few enough to be still in the cache

  int64_t panel_step() const { return padded_row(depth_ * width_); }
  int64_t sums_step() const { return padded_row(kStripRows * padded_row(depth_)); }
  int64_t products_step() const { return padded_row(kStripRows * width_); }
  int64_t buffer_floats() const { return simd::kStrassenProducts * (sums_step() + products_step()); }

  simd::Sevenfold panels_of(const Operands& operands, int64_t pair) const {
    return {.data = operands.packed_floats() + pair * simd::kStrassenProducts * panel_step(),
            .pitch = width_,
            .step = panel_step()};
  }

  // What is read or written to make A.
  std::array<Rows, 3> sources_of_a(const Operands& operands) const {
    if (!source_) {
      return {operands.inputs[0]};
    }
    const auto [x, addend] = source_->read_to_write(*operands.earlier_partner);
    return {x, addend, operands.inputs[0]};
  }

  void multiply_strip(const Operands& operands, ChannelSums::Share strip, Range pairs, float* buffer) const {
    const Range pixels = strip.patch.rows;
    std::array<std::array<int64_t, 2 * kStripRows>, 2> numbers;
    for (int64_t row = 0; row < pixels.size(); ++row) {
      numbers[0][row] = pixels.begin + row;
      numbers[1][row] = pixel_under(geometry_, pixels.begin + row);
    }
    const auto rows_in = [&](bool input) { return std::span(numbers[input ? 1 : 0]).first(pixels.size()); };
    if (source_) {
      source_->write(*operands.earlier_partner, {pixels_under(geometry_, pixels), {0, 2 * depth_}, true});
    }
    const simd::Sevenfold sums{.data = buffer, .pitch = padded_row(depth_), .step = sums_step()};
    const simd::Sevenfold products{
        .data = buffer + simd::kStrassenProducts * sums.step, .pitch = width_, .step = products_step()};
    simd::split_quarters(
        simd::Factor::kA,
        {.matrix = operands.inputs[0], .rows = rows_in(forward_), .columns = depth_, .right = depth_}, sums);

    const Range after{pixels.end, pixels.end + pixels.size()};
    const Range next = forward_ ? pixels_under(geometry_, after) : after;
    const Range written = forward_ ? pixels : pixels_under(geometry_, pixels);
    const std::array<Rows, 3> sources = sources_of_a(operands);
    const std::array<Rows, 2> summed =
        norm_ ? norm_->also_summed(*operands.later_partner) : std::array<Rows, 2>();
    const Rows c = operands.outputs[0];
    const Rows addend = operands.epilogue.addend.data != c.data ? operands.epilogue.addend : Rows();
    int64_t unsummed = 2 * pairs.begin * width_;
    for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
      const Range columns{2 * pair * width_, 2 * (pair + 1) * width_};
      const Range share = even_part(next.size(), pairs.size(), pair - pairs.begin);
      const auto of_c = [&](Rows matrix) {
        return simd::Wanted{matrix.from(written.begin, columns.begin), written.size(), columns.size()};
      };
      const auto of_a = [&](Rows matrix) {
        return simd::Wanted{matrix.from(next.begin + share.begin), share.size(), 2 * depth_};
      };
      const simd::Sevenfold panels = panels_of(operands, pair);
      simd::multiply_seven(
          {.rows = pixels.size() / 2, .depth = depth_, .a = sums, .b = panels, .c = products},
          std::array{of_c(c), of_c(addend), of_c(summed[0]), of_c(summed[1]), of_a(sources[0]),
                     of_a(sources[1]), of_a(sources[2])});
      simd::join_quarters(products, operands.epilogue.from(0, columns.begin),
                          {.matrix = c.from(0, columns.begin),
                           .rows = rows_in(!forward_),
                           .columns = width_,
                           .right = width_});
      if (norm_ && (columns.end - unsummed >= kSummedColumns || pair + 1 == pairs.end)) {
        strip.patch = {pixels, {unsummed, columns.end}, true};
        norm_->sum(*operands.later_partner, strip);
        unsummed = columns.end;
      }
    }
  }

  ConvGeometry geometry_;
  bool forward_;
  std::optional<NormPasses> source_;  // whose result is A, and has yet to be written
  std::optional<NormPasses> norm_;    // that wants the sums of C
  ThreadPool& pool_;
  simd::RowTiles tiles_;  // of pairs of pixels
  int64_t depth_;         // of a quarter
  int64_t columns_;
  int64_t width_;
  int64_t panel_pairs_;
  int64_t bands_;
  int64_t column_parts_;
};

}  // namespace

Kernel strassen_conv(const ConvGeometry& geometry, const Context& context) {
  const StrassenProduct product(geometry, context);
  return {.run = [product](const Operands& operands) { product.run(operands); },
          .scratch_bytes = product.scratch_bytes(),
          .pack = [product](const Operands& operands) { product.pack(operands); },
          .packed_bytes = product.packed_bytes()};
}

Kernel strassen_conv_input_gradient(const ConvGeometry& geometry, const Context& context) {
  return filling_skipped_pixels(strassen_conv(geometry, context), geometry, context.pool);
}

}  // namespace cnnbench::cpu
