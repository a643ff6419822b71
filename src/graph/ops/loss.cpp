#include "graph/ops/loss.h"

#include "graph/autodiff.h"

namespace cnnbench {

Types SoftmaxCrossEntropy::infer(const Types& inputs) {
  const Shape& logits = expect_rank(inputs, 0, 2);
  expect_types(inputs, {{logits}, {Shape{logits[0]}, ElementType::kInt32}});
  return {TensorType{}};
}

void SoftmaxCrossEntropy::gradient(Backward& backward) {
  backward.derive(0, SoftmaxCrossEntropyGradient{}, {backward.input(0), backward.input(1), backward.dy()});
}

Types SoftmaxCrossEntropyGradient::infer(const Types& inputs) {
  const Shape& logits = expect_rank(inputs, 0, 2);
  expect_types(inputs, {{logits}, {Shape{logits[0]}, ElementType::kInt32}, TensorType{}});
  return {{logits}};
}

Types L2Penalty::infer(const Types& inputs) {
  Types floats;
  for (const TensorType& input : inputs) {
    floats.push_back({input.shape});
  }
  expect_types(inputs, floats);
  return {TensorType{}};
}

}  // namespace cnnbench
