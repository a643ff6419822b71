#include <algorithm>
#include <array>
#include <numeric>

#include "engines/cpu/products/algorithms.h"
#include "engines/cpu/products/gradient_blocks.h"
#include "engines/cpu/products/panels.h"
#include "engines/cpu/products/pointwise_pixels.h"
#include "engines/cpu/simd/strassen.h"

namespace cnnbench::cpu {
namespace {

// dkernel = transpose(x) * dy. The seven products of a block are summed over all of a task's pixels, and
// joined only then. The halves of the depth are the even pixels and the odd.
class StrassenKernelGradient {
 public:
  StrassenKernelGradient(const ConvGeometry& geometry, const Context& context)
      : geometry_(geometry),
        norm_(norm_to_write(context)),
        width_(simd::panel_width()),
        blocks_(geometry, {.pixels = 2, .rows = 2 * width_, .columns = 2 * width_}, context.pool),
        pitch_(padded_row(blocks_.rows() / 2)),
        depth_(blocks_.rows() > 256 ? kWideDepth : kMostDepth) {}

  int64_t scratch_bytes() const { return blocks_.scratch_bytes(buffer_floats()); }

  void run(const Operands& operands) const {
    blocks_.run(operands, buffer_floats(), [&](const GradientBlocks::Task& task) {
      const int64_t pairs = task.pixels.size() / 2;
      const int64_t chunks = divide_up(pairs, depth_);
      for (int64_t index = 0; index < chunks; ++index) {
        const Range part = even_part(pairs, chunks, index);
        add_chunk(operands, task, {task.pixels.begin + 2 * part.begin, task.pixels.begin + 2 * part.end});
      }
    });
  }

 private:
  // The sums of a chunk of x should stay in the second-level cache.
  static constexpr int64_t kMostDepth = 64;
  static constexpr int64_t kWideDepth = 48;

  int64_t sums_step() const { return padded_row(depth_ * pitch_); }
  int64_t panel_step() const { return padded_row(depth_ * width_); }
  int64_t product_step() const { return padded_row(blocks_.rows() / 2 * width_); }
  int64_t buffer_floats() const {
    return simd::kStrassenProducts *
           (sums_step() + panel_step() + blocks_.columns() / (2 * width_) * product_step());
  }

  void add_chunk(const Operands& operands, const GradientBlocks::Task& task, Range pixels) const {
    std::array<int64_t, 2 * kMostDepth> numbers;
    const auto rows = std::span(numbers).first(pixels.size());
    const int64_t half = task.rows.size() / 2;
    const simd::Sevenfold sums{.data = task.buffer, .pitch = pitch_, .step = sums_step()};
    const simd::Sevenfold panels{
        .data = sums.data + simd::kStrassenProducts * sums.step, .pitch = width_, .step = panel_step()};
    simd::Sevenfold products{
        .data = panels.data + simd::kStrassenProducts * panels.step, .pitch = width_, .step = product_step()};

    const Rows x = operands.inputs[0].from(0, task.rows.begin);
    for (int64_t row = 0; row < pixels.size(); ++row) {
      rows[row] = pixel_under(geometry_, pixels.begin + row);
    }
    simd::split_quarters(simd::Factor::kTransposedA,
                         {.matrix = x, .rows = rows, .columns = half, .right = half}, sums);
    std::iota(rows.begin(), rows.end(), pixels.begin);

    const Rows dy = operands.inputs[1];
    const std::array<Rows, 2> sources =
        norm_ ? norm_->read_to_write(*operands.earlier_partner) : std::array{dy, Rows()};
    if (norm_) {
      norm_->write(*operands.earlier_partner, {pixels, task.columns, true});
    }
    const Range next = pixels_under(geometry_, {pixels.end, pixels.end + pixels.size()});
    const int64_t pairs = task.columns.size() / (2 * width_);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t column = task.columns.begin + 2 * pair * width_;
      simd::split_quarters(simd::Factor::kB,
                           {.matrix = dy.from(0, column), .rows = rows, .columns = width_, .right = width_},
                           panels);
      const Range part = even_part(pixels.size(), pairs, pair);
      const auto of_dy = [&](Rows matrix) {
        return simd::Wanted{matrix.from(pixels.end + part.begin, task.columns.begin), part.size(),
                            task.columns.size()};
      };
      const Range share = even_part(next.size(), pairs, pair);
      simd::multiply_seven(
          {.rows = half,
           .depth = pixels.size() / 2,
           .a = sums,
           .transposed_a = true,
           .b = panels,
           .c = products,
           .accumulate = pixels.begin > task.pixels.begin},
          std::array{of_dy(sources[0]), of_dy(sources[1]), of_dy(dy.data != sources[0].data ? dy : Rows()),
                     simd::Wanted{x.from(next.begin + share.begin), share.size(), task.rows.size()}});
      if (pixels.end == task.pixels.end) {
        join(products, task, column);
      }
      products.data += simd::kStrassenProducts * products.step;
    }
  }

  void join(const simd::Sevenfold& products, const GradientBlocks::Task& task, int64_t column) const {
    std::array<int64_t, GradientBlocks::kMostRows + 2 * simd::kWidestPanel> numbers;
    const auto rows = std::span(numbers).first(task.rows.size());
    for (int64_t row = 0; row < task.rows.size(); ++row) {
      rows[row] = task.rows.begin + row % 2 * task.rows.size() / 2 + row / 2;
    }
    simd::join_quarters(products, {},
                        {.matrix = Rows::of(task.result + column, geometry_.out_channels),
                         .rows = rows,
                         .columns = width_,
                         .right = width_});
  }

  ConvGeometry geometry_;
  std::optional<NormPasses> norm_;  // whose gradient is dy, and has yet to be written
  int64_t width_;
  GradientBlocks blocks_;
  int64_t pitch_;  // of the sums of x
  int64_t depth_;  // of a chunk, in pairs of pixels
};

}  // namespace

Kernel strassen_conv_kernel_gradient(const ConvGeometry& geometry, const Context& context) {
  const StrassenKernelGradient gradient(geometry, context);
  return {.run = [gradient](const Operands& operands) { gradient.run(operands); },
          .scratch_bytes = gradient.scratch_bytes()};
}

}  // namespace cnnbench::cpu
