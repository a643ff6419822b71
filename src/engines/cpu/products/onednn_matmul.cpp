#include <algorithm>

#include "engines/cpu/onednn.h"
#include "engines/cpu/products/algorithms.h"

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

}  // namespace

Kernel onednn_matmul(const MatMul& op, MatMul::Sizes sizes, const Context& context) {
  if (context.precision == Precision::kBf16) {
    return bf16_product(op, sizes, context.onednn);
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

}  // namespace cnnbench::cpu
