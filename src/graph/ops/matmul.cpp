#include "graph/ops/matmul.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "graph/autodiff.h"

namespace cnnbench::graph {
namespace {

// Product is MatMul or BatchMatMul.
template <typename Product>
void derive_factors(const MatMul& op, Backward& backward) {
  const auto derive = [&](size_t input, MatMul product, Value left, Value right) {
    backward.derive(input, Product{product}, {left, right});
  };
  const Value a = backward.input(0);
  const Value b = backward.input(1);
  const Value dy = backward.dy();
  if (op.transpose_b) {
    derive(1, {.transpose_a = true, .transpose_b = op.transpose_a}, dy, a);
  } else {
    derive(1, {.transpose_a = !op.transpose_a}, a, dy);
  }
  if (op.transpose_a) {
    derive(0, {.transpose_a = op.transpose_b, .transpose_b = true}, b, dy);
  } else {
    derive(0, {.transpose_b = !op.transpose_b}, dy, b);
  }
}

Types last_two_axes(Types inputs) {
  for (TensorType& input : inputs) {
    const int rank = input.shape.rank();
    input.shape = rank > 2 ? Shape{input.shape[rank - 2], input.shape[rank - 1]} : input.shape;
  }
  return inputs;
}

}  // namespace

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

void MatMul::gradient(Backward& backward) const { derive_factors<MatMul>(*this, backward); }

Types BatchMatMul::infer(const Types& inputs) const {
  expect_count(inputs, 2);
  expect_floats(inputs);
  const Shape matrix = each.infer(last_two_axes(inputs))[0].shape;
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  std::vector<int64_t> sizes(a.sizes().begin(), a.sizes().end() - 2);
  if (!std::equal(sizes.begin(), sizes.end(), b.sizes().begin(), b.sizes().end() - 2)) {
    throw GraphError(formatted("the leading axes of {} and {} differ", a.to_string(), b.to_string()));
  }
  sizes.insert(sizes.end(), {matrix[0], matrix[1]});
  return {{Shape(std::move(sizes))}};
}

double BatchMatMul::flops(const Types& inputs) const {
  const Contraction work = contraction(inputs);
  return 2.0 * static_cast<double>(work.outputs) * static_cast<double>(work.terms);
}

Contraction BatchMatMul::contraction(const Types& inputs) const {
  const auto [rows, depth, columns] = each.sizes(last_two_axes(inputs));
  const int64_t batch = inputs[0].shape.elements() / (rows * depth);
  Contraction work{.outputs = batch * rows * columns, .terms = depth, .multiplies = true};
  work.a.kept.append(batch, rows * depth);
  work.a.kept.append(rows, each.transpose_a ? 1 : depth);
  work.a.kept.append(columns, 0);
  work.a.summed.append(depth, each.transpose_a ? rows : 1);
  work.b.kept.append(batch, depth * columns);
  work.b.kept.append(rows, 0);
  work.b.kept.append(columns, each.transpose_b ? depth : 1);
  work.b.summed.append(depth, each.transpose_b ? 1 : columns);
  return work;
}

void BatchMatMul::gradient(Backward& backward) const { derive_factors<BatchMatMul>(each, backward); }

}  // namespace cnnbench::graph
