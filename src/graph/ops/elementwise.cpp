#include "graph/ops/elementwise.h"

#include "graph/autodiff.h"

namespace cnnbench::graph {

Types Fill::infer(const Types& inputs) const {
  expect_count(inputs, 0);
  return {{shape}};
}

Types Add::infer(const Types& inputs) {
  expect_count(inputs, 2);
  const TensorType type{inputs[0].shape};
  expect_types(inputs, {type, type});
  return {type};
}

void Add::gradient(Backward& backward) {
  backward.give(0, backward.dy());
  backward.give(1, backward.dy());
}

Types BiasAdd::infer(const Types& inputs) {
  const Shape& x = expect_channels(inputs, 0);
  expect_types(inputs, {{x}, {Shape{x.channels()}}});
  return {{x}};
}

void BiasAdd::gradient(Backward& backward) {
  backward.derive(1, SumRows{}, {backward.dy()});
  backward.give(0, backward.dy());
}

Types SumRows::infer(const Types& inputs) {
  const Shape& x = expect_channels(inputs, 0);
  expect_types(inputs, {{x}});
  return {{Shape{x.channels()}}};
}

Types Copy::infer(const Types& inputs) {
  expect_count(inputs, 1);
  expect_types(inputs, {{inputs[0].shape}});
  return inputs;
}

void Relu::gradient(Backward& backward) const {
  backward.derive(0, ReluGradient{*this}, {backward.dy(), backward.output(0)});
}

}  // namespace cnnbench::graph
