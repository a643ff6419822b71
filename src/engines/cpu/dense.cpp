#include <algorithm>

#include "engines/cpu/conv/streamed_product.h"
#include "engines/cpu/kernels.h"
#include "engines/cpu/onednn.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

dnnl::memory::desc matrix_layout(int64_t rows, int64_t columns, bool transposed,
                                 Precision precision = Precision::kFp32) {
  return float_layout({rows, columns},
                      transposed ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab, precision);
}

// Both operands are first rounded to bf16; the product is fp32.
Kernel bf16_product(const MatMul& op, MatMul::Sizes sizes, const std::shared_ptr<OneDnn>& onednn) {
  const auto [rows, depth, columns] = sizes;
  const dnnl::memory::desc a = matrix_layout(rows, depth, false, Precision::kBf16);
  const dnnl::memory::desc c = matrix_layout(rows, columns, false);
  const dnnl::matmul::primitive_desc product(onednn->engine(), a,
                                             matrix_layout(depth, columns, op.transpose_b, Precision::kBf16),
                                             c, OneDnn::attributes());
  const dnnl::memory::desc b = product.weights_desc();
  const OneDnnCall multiply(onednn, product, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  const OneDnnCall round_a = OneDnnCall::reorder(onednn, matrix_layout(rows, depth, op.transpose_a), a);
  const OneDnnCall round_b = OneDnnCall::reorder(onednn, matrix_layout(depth, columns, op.transpose_b), b);
  const int64_t a_bytes = round_up(static_cast<int64_t>(a.get_size()), kTensorAlignment);
  return {.run =
              [=](const Operands& o) {
                round_a.run({o.in(0), o.scratch}, o.scratch + a_bytes);
                multiply.run({o.scratch, o.packed, o.out(0)}, o.scratch + a_bytes);
              },
          .scratch_bytes = a_bytes + std::max({multiply.scratch_bytes(), round_a.scratch_bytes(),
                                               round_b.scratch_bytes()}),
          .pack = [round_b](const Operands& o) { round_b.run({o.in(1), o.packed}, o.scratch); },
          .packed_bytes = static_cast<int64_t>(b.get_size())};
}

enum class Towards : uint8_t { kFlat, kImages };

Kernel flattening_kernel(const Context& context, const Shape& images, DataFormat format, Towards towards) {
  if (format == DataFormat::kNhwc) {
    return {.run =
                [elements = images.elements(), &pool = context.pool](const Operands& o) {
                  run_copy(pool, Rows::of(o.in(0), 1), {elements, 1}, Rows::of(o.out(0), 1));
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
  const MatMul::Sizes sizes = op.sizes(context.graph.types(context.node.inputs));
  if (context.precision == Precision::kBf16) {
    return bf16_product(op, sizes, context.onednn);
  }
  if (context.own.gemm) {
    return streamed_product(op, sizes, context.pool);
  }
  const auto [rows, depth, columns] = sizes;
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
