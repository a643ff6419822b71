#include "graph/ops/matmul.h"

#include "graph/autodiff.h"

namespace cnnbench {

MatMul::Sizes MatMul::sizes(const Types& inputs) const {
  const Shape& a = expect_rank(inputs, 0, 2);
  const Shape& b = expect_rank(inputs, 1, 2);
  return {.rows = a[transpose_a ? 1 : 0], .depth = a[transpose_a ? 0 : 1], .columns = b[transpose_b ? 0 : 1]};
}

Types MatMul::infer(const Types& inputs) const {
  const auto [rows, depth, columns] = sizes(inputs);
  expect_types(inputs, {{inputs[0].shape}, {transpose_b ? Shape{columns, depth} : Shape{depth, columns}}});
  return {{Shape{rows, columns}}};
}

double MatMul::flops(const Types& inputs) const {
  const auto [rows, depth, columns] = sizes(inputs);
  return 2.0 * static_cast<double>(rows) * static_cast<double>(depth * columns);
}

void MatMul::gradient(Backward& backward) const {
  const Value a = backward.input(0);
  const Value b = backward.input(1);
  const Value dy = backward.dy();
  if (transpose_b) {
    backward.derive(1, MatMul{.transpose_a = true, .transpose_b = transpose_a}, {dy, a});
  } else {
    backward.derive(1, MatMul{.transpose_a = !transpose_a}, {a, dy});
  }
  if (transpose_a) {
    backward.derive(0, MatMul{.transpose_a = transpose_b, .transpose_b = true}, {b, dy});
  } else {
    backward.derive(0, MatMul{.transpose_b = !transpose_b}, {dy, b});
  }
}

}  // namespace cnnbench
