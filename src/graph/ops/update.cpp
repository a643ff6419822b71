#include "graph/ops/update.h"

#include <cmath>

#include "graph/ops/loss.h"

namespace cnnbench {

Types Update::infer(const Types& inputs) const {
  const size_t slots = slots_of(optimizer.kind).size();
  expect_count(inputs, 4 + slots);
  const TensorType variable{inputs[0].shape};
  Types expected = {variable, variable, TensorType{}, TensorType{}};
  expected.insert(expected.end(), slots, variable);
  expect_types(inputs, expected);
  return {};
}

float AdamRate::advance(float rate, float& beta1_power, float& beta2_power) const {
  const float corrected = rate * std::sqrt(1 - beta2_power) / (1 - beta1_power);
  beta1_power *= beta1;
  beta2_power *= beta2;
  return corrected;
}

Types AdamRate::infer(const Types& inputs) {
  expect_types(inputs, Types(3));
  return Types(1);
}

Types Accumulate::infer(const Types& inputs) {
  expect_count(inputs, 3);
  expect_types(inputs, {{inputs[0].shape}, {inputs[0].shape}, TensorType{}});
  return {};
}

Types CheckFinite::infer(const Types& inputs) { return L2Penalty::infer(inputs); }

}  // namespace cnnbench
