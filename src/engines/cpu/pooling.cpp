#include <algorithm>

#include "engines/cpu/kernels.h"
#include "engines/cpu/lines.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

Kernel averaging_kernel(Stencil stencil, const Context& context) {
  return line_kernel(
      std::move(stencil), context,
      [](const Operands& /*o*/, const simd::Line& line, LineStart /*start*/) { simd::sum_shares(line); });
}

}  // namespace

Kernel make_kernel(const MaxPool& op, const Context& context) {
  return line_kernel(Stencil::forwards(op.window), context,
                     [](const Operands& o, const simd::Line& line, LineStart start) {
                       simd::pool_maxima(line, o.out<uint8_t>(1) + start.target * line.channels);
                     });
}

Kernel make_kernel(const MaxPoolGradient& op, const Context& context) {
  return line_kernel(Stencil::backwards(op.window), context,
                     [](const Operands& o, const simd::Line& line, LineStart start) {
                       simd::route_to_winners(line, o.in<uint8_t>(1) + start.source * line.channels);
                     });
}

Kernel make_kernel(const AveragePool& op, const Context& context) {
  return averaging_kernel(Stencil::forwards(op.window), context);
}

Kernel make_kernel(const AveragePoolGradient& op, const Context& context) {
  return averaging_kernel(Stencil::backwards(op.window), context);
}

Kernel make_kernel(const SpatialMean& /*op*/, const Context& context) {
  return {.run = [x = context.input_shape(0), &pool = context.pool](const Operands& o) {
    const int64_t pixels = x[1] * x[2];
    const int64_t channels = x[3];
    pool.run(x[0], [&](int64_t image, int /*thread*/) {
      float* mean = o.out(0) + image * channels;
      std::fill_n(mean, channels, 0);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        simd::add_into(mean, o.in(0) + (image * pixels + pixel) * channels, channels);
      }
      std::for_each_n(mean, channels, [&](float& sum) { sum /= static_cast<float>(pixels); });
    });
  }};
}

Kernel make_kernel(const SpatialMeanGradient& op, const Context& context) {
  return {.run = [x = op.images, &pool = context.pool](const Operands& o) {
    const int64_t channels = x[3];
    const float share = 1 / static_cast<float>(x[1] * x[2]);
    const int64_t pixels = x[1] * x[2];
    pool.run_ranges(x.rows(), rows_per_task(channels), [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const float* dy = o.in(0) + row / pixels * channels;
        std::transform(dy, dy + channels, o.out(0) + row * channels,
                       [&](float gradient) { return gradient * share; });
      }
    });
  }};
}

}  // namespace cnnbench::cpu
