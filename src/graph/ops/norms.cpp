#include "graph/ops/norms.h"

#include <algorithm>

#include "graph/autodiff.h"

namespace cnnbench::graph {
namespace {

TensorType per_channel(const Shape& x) { return {Shape{x.channels()}}; }

}  // namespace

Types BatchNorm::infer(const Types& inputs) {
  const Shape& x = expect_channels(inputs, 0);
  const TensorType channel = per_channel(x);
  expect_types(inputs, {{x}, channel, channel});
  return inputs;
}

void BatchNorm::gradient(Backward& backward) const {
  backward.derive_all(BatchNormGradient{.epsilon = epsilon},
                      {backward.dy(), backward.input(0), backward.input(1), backward.input(2),
                       backward.output(1), backward.output(2)});
}

Types Normalize::infer(const Types& inputs) {
  const Shape& x = expect_channels(inputs, 0);
  const TensorType channel = per_channel(x);
  expect_types(inputs, {{x}, channel, channel, channel, channel});
  return {{x}};
}

Types NormalizeFactors::infer(const Types& inputs) {
  const TensorType channel{expect_rank(inputs, 0, 1)};
  expect_types(inputs, Types(4, channel));
  return {channel, channel};
}

Types BatchNormGradient::infer(const Types& inputs) const {
  const TensorType x{expect_channels(inputs, 0)};
  const TensorType channel = per_channel(x.shape);
  Types expected = {x, x, channel, channel, channel, channel};
  Types outputs = {x, channel, channel};
  if (mask == ReluMask::kGiven) {
    expected.push_back(x);
  }
  if (mask == ReluMask::kGiven || function) {
    outputs.push_back(x);
  }
  expect_types(inputs, expected);
  return outputs;
}

double UpdateMovingStatistics::variance_factor() const {
  return static_cast<double>(samples) / static_cast<double>(std::max<int64_t>(samples - 1, 1));
}

Types UpdateMovingStatistics::infer(const Types& inputs) {
  expect_types(inputs, Types(4, TensorType{expect_rank(inputs, 0, 1)}));
  return {};
}

Types LayerNorm::infer(const Types& inputs) { return {BatchNorm::infer(inputs)[0]}; }

Types LocalResponseNorm::infer(const Types& inputs) {
  expect_types(inputs, {{expect_channels(inputs, 0)}});
  return inputs;
}

void LocalResponseNorm::gradient(Backward& backward) const {
  backward.derive(0, LocalResponseNormGradient{*this}, {backward.dy(), backward.input(0)});
}

Types LocalResponseNormGradient::infer(const Types& inputs) {
  const TensorType x{expect_channels(inputs, 0)};
  expect_types(inputs, {x, x});
  return {x};
}

void LayerNorm::gradient(Backward& backward) const {
  backward.derive_all(LayerNormGradient{*this}, {backward.dy(), backward.input(0), backward.input(1)});
}

}  // namespace cnnbench::graph
