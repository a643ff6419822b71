#include <algorithm>

#include "engines/cpu/kernels.h"
#include "engines/cpu/lines.h"

namespace cnnbench::cpu {
namespace {

Kernel weighting_kernel(Stencil stencil, const Context& context) {
  return line_kernel(std::move(stencil), context,
                     [](const Operands& o, const simd::Line& line, LineStart /*start*/) {
                       simd::sum_weighted(line, o.in(1));
                     });
}

}  // namespace

Kernel make_kernel(const DepthwiseConv& op, const Context& context) {
  return weighting_kernel(Stencil::forwards(op.geometry.window), context);
}

Kernel make_kernel(const DepthwiseInputGradient& op, const Context& context) {
  return weighting_kernel(Stencil::backwards(op.geometry.window), context);
}

// Each band of lines has sums of its own, and these are added in a fixed order.
Kernel make_kernel(const DepthwiseKernelGradient& op, const Context& context) {
  const DepthwiseGeometry& geometry = op.geometry;
  const int64_t lines = geometry.batch * geometry.window.rows.output();
  const int64_t bands = std::min(lines, 4 * int64_t{context.pool.threads()});
  const int64_t weights = geometry.kernel_shape().elements();
  const int64_t step = round_up(weights, kTensorAlignment / 4);
  return {.run =
              [=, stencil = Stencil::forwards(geometry.window), &pool = context.pool](const Operands& o) {
                const simd::Line whole{.stencil = &stencil,
                                       .channels = geometry.channels,
                                       .source = o.inputs[0],
                                       .target = o.inputs[1]};
                pool.run(bands, [&](int64_t band, int /*thread*/) {
                  float* sums = band == 0 ? o.out(0) : o.scratch_as() + (band - 1) * step;
                  std::fill_n(sums, weights, 0);
                  for_each_line(whole, even_part(lines, bands, band),
                                [&](const simd::Line& line, LineStart /*start*/) {
                                  simd::correlate(line, geometry.window.columns, sums);
                                });
                });
                add_partial_sums(pool, {.sums = o.out(0),
                                        .count = weights,
                                        .partials = Rows::of(o.scratch_as(), step),
                                        .parts = bands - 1});
              },
          .scratch_bytes = float_bytes((bands - 1) * step)};
}

}  // namespace cnnbench::cpu
