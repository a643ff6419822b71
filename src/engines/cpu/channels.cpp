#include <vector>

#include "engines/cpu/kernels.h"
#include "engines/cpu/rows.h"
#include "engines/cpu/simd/response_norm.h"

namespace cnnbench::cpu {
namespace {

// Calls body(operands, norm, first element, rows, buffer) on bands of rows. The buffer is the thread's own.
template <typename Body>
Kernel response_norm_kernel(const LocalResponseNorm& norm, const Context& context, Body body) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  const simd::ResponseNorm row{.channels = extent.channels, .radius = norm.radius, .alpha = norm.alpha};
  const int64_t buffer_floats = round_up(row.buffer_floats(), kTensorAlignment / 4);
  const int64_t tasks = divide_up(extent.rows, rows_per_task(extent.channels));
  return {.run =
              [=, &pool = context.pool](const Operands& o) {
                pool.run(tasks, [&](int64_t task, int thread) {
                  const Range rows = even_part(extent.rows, tasks, task);
                  body(o, row, rows.begin * extent.channels, rows.size(),
                       o.scratch_as() + thread * buffer_floats);
                });
              },
          .scratch_bytes = float_bytes(context.pool.threads() * buffer_floats)};
}

}  // namespace

Kernel make_kernel(const Concat& /*op*/, const Context& context) {
  std::vector<int64_t> widths;
  widths.reserve(context.node.inputs.size());
  for (size_t input = 0; input < context.node.inputs.size(); ++input) {
    widths.push_back(context.input_shape(input).channels());
  }
  return {.run = [widths, rows = context.output_shape(0).rows(), &pool = context.pool](const Operands& o) {
    int64_t first_channel = 0;
    for (size_t input = 0; input < widths.size(); ++input) {
      run_copy(pool, o.inputs[input], {rows, widths[input]}, o.outputs[0].from(0, first_channel));
      first_channel += widths[input];
    }
  }};
}

Kernel make_kernel(const SliceChannels& op, const Context& context) {
  return {.run = [op, extent = extent_of(context.output_shape(0)), &pool = context.pool](const Operands& o) {
    run_copy(pool, o.inputs[0].from(0, op.channels.begin), extent, o.outputs[0]);
  }};
}

Kernel make_kernel(const LocalResponseNorm& op, const Context& context) {
  return response_norm_kernel(
      op, context,
      [](const Operands& o, const simd::ResponseNorm& norm, int64_t first, int64_t rows, float* buffer) {
        simd::normalize_responses(norm, rows, o.in(0) + first, buffer, o.out(0) + first);
      });
}

Kernel make_kernel(const LocalResponseNormGradient& op, const Context& context) {
  return response_norm_kernel(
      op.norm, context,
      [](const Operands& o, const simd::ResponseNorm& norm, int64_t first, int64_t rows, float* buffer) {
        simd::response_norm_gradient(norm, rows, o.in(0) + first, o.in(1) + first, buffer, o.out(0) + first);
      });
}

}  // namespace cnnbench::cpu
