#include <algorithm>

#include "engines/cpu/kernels.h"
#include "engines/cpu/onednn.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

dnnl::memory::desc matrix_layout(int64_t rows, int64_t columns, bool transposed) {
  return float_layout({rows, columns},
                      transposed ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab);
}

enum class Towards : uint8_t { kFlat, kImages };

Kernel flattening_kernel(const Context& context, const Shape& images, DataFormat format, Towards towards) {
  if (format == DataFormat::kNhwc) {
    return {.run =
                [elements = images.elements(), &pool = context.pool](const Operands& o) {
                  pool.run_ranges(o.in(0) == o.out(0) ? 0 : elements, kFloatsPerTask, [&](Range part) {
                    std::copy_n(o.in(0) + part.begin, part.size(), o.out(0) + part.begin);
                  });
                },
            .overwrites = elementwise_overwrites(context.node, {0})};
  }
  const dnnl::memory::dims sizes = {images[0], images[3], images[1], images[2]};
  const dnnl::memory::desc nhwc = float_layout(sizes, dnnl::memory::format_tag::nhwc);
  const dnnl::memory::desc nchw = float_layout(sizes, dnnl::memory::format_tag::nchw);
  const OneDnnCall transpose = towards == Towards::kFlat ? OneDnnCall::reorder(context.onednn, nhwc, nchw)
                                                         : OneDnnCall::reorder(context.onednn, nchw, nhwc);
  return {.run = [transpose](const Operands& o) { transpose.run({o.in(0), o.out(0)}, o.scratch); },
          .scratch_bytes = transpose.scratch_bytes()};
}

}  // namespace

Kernel make_kernel(const MatMul& op, const Context& context) {
  const auto [rows, depth, columns] = op.sizes(context.graph.types(context.node.inputs));
  const dnnl::memory::desc a = matrix_layout(rows, depth, op.transpose_a);
  const dnnl::memory::desc b = matrix_layout(depth, columns, op.transpose_b);
  const dnnl::memory::desc c = matrix_layout(rows, columns, false);
  const OneDnnCall multiply(
      context.onednn, dnnl::matmul::primitive_desc(context.onednn->engine(), a, b, c, OneDnn::attributes()),
      {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  return {.run = [multiply](const Operands& o) { multiply.run({o.in(0), o.in(1), o.out(0)}, o.scratch); },
          .scratch_bytes = multiply.scratch_bytes()};
}

Kernel make_kernel(const Flatten& op, const Context& context) {
  return flattening_kernel(context, context.input_shape(0), op.format, Towards::kFlat);
}

Kernel make_kernel(const Unflatten& op, const Context& context) {
  return flattening_kernel(context, op.images, op.format, Towards::kImages);
}

}  // namespace cnnbench::cpu
