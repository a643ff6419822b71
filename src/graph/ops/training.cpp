#include "graph/ops/training.h"

#include <cmath>
#include <vector>

#include "base/text.h"
#include "graph/autodiff.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {
namespace {

Types logits_and_labels(const Types& inputs) {
  const Shape& logits = expect_channels(inputs, 0);
  if (logits.rank() < 2) {
    throw GraphError("the logits must have a rank of 2 or more, got " + logits.to_string());
  }
  const Shape labels(std::vector(logits.sizes().begin(), logits.sizes().end() - 1));
  return {{logits}, {labels, ElementType::kInt32}};
}

TensorType rate_type(bool for_adamw) { return {for_adamw ? Shape{3} : Shape{}}; }

}  // namespace

Dropout::Mask Dropout::mask(const int32_t* seed) const {
  const auto step = static_cast<uint32_t>(seed[1]);
  const float progress = step < ramp_steps ? static_cast<float>(step) / static_cast<float>(ramp_steps) : 1;
  return {.random = Random(static_cast<uint32_t>(seed[0])).fork(step).fork(layer),
          .keep = keep + (1 - progress) * (1 - keep)};
}

Types Dropout::infer(const Types& inputs) const {
  if (!(keep > 0 && keep <= 1)) {
    throw GraphError(formatted("the share to keep must be above 0 and at most 1, got {}", keep));
  }
  const TensorType x{expect_channels(inputs, 0)};
  expect_types(inputs, {x, seed_type()});
  return {x};
}

void Dropout::gradient(Backward& backward) const {
  backward.derive(0, *this, {backward.dy(), backward.input(1)});
}

Types SoftmaxCrossEntropy::infer(const Types& inputs) {
  expect_types(inputs, logits_and_labels(inputs));
  return {TensorType{}};
}

void SoftmaxCrossEntropy::gradient(Backward& backward) const {
  backward.derive(0, SoftmaxCrossEntropyGradient{smoothing},
                  {backward.input(0), backward.input(1), backward.dy()});
}

Types SoftmaxCrossEntropyGradient::infer(const Types& inputs) {
  Types expected = logits_and_labels(inputs);
  expected.emplace_back();
  expect_types(inputs, expected);
  return {expected[0]};
}

Types L2Penalty::infer(const Types& inputs) {
  expect_floats(inputs);
  return {TensorType{}};
}

Types Update::infer(const Types& inputs) const {
  const size_t slots = slots_of(optimizer.kind).size();
  expect_count(inputs, 4 + slots);
  const TensorType variable{inputs[0].shape};
  Types expected = {variable, variable, rate_type(optimizer.kind == OptimizerKind::kAdamW), TensorType{}};
  expected.insert(expected.end(), slots, variable);
  expect_types(inputs, expected);
  return {};
}

void AdamRate::advance(float rate, float& beta1_power, float& beta2_power, float* output) const {
  const float root = std::sqrt(1 - beta2_power);
  output[kCorrectedRate] = rate * root / (1 - beta1_power);
  if (for_adamw) {
    output[kPlainRate] = rate;
    output[kEpsilonFactor] = root;
  }
  beta1_power *= beta1;
  beta2_power *= beta2;
}

Types AdamRate::infer(const Types& inputs) const {
  expect_types(inputs, Types(3));
  return {rate_type(for_adamw)};
}

Types Accumulate::infer(const Types& inputs) {
  expect_count(inputs, 3);
  expect_types(inputs, {{inputs[0].shape}, {inputs[0].shape}, TensorType{}});
  return {};
}

Types CheckFinite::infer(const Types& inputs) { return L2Penalty::infer(inputs); }

}  // namespace cnnbench::graph
