#include "graph/ops/depthwise.h"

#include "graph/autodiff.h"

namespace cnnbench {

double DepthwiseGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) * static_cast<double>(window.cells());
}

Types DepthwiseConv::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.input_shape()}, {geometry.kernel_shape()}});
  return {{geometry.output_shape()}};
}

void DepthwiseConv::gradient(Backward& backward) const {
  backward.derive(1, DepthwiseKernelGradient{geometry}, {backward.input(0), backward.dy()});
  backward.derive(0, DepthwiseInputGradient{geometry}, {backward.dy(), backward.input(1)});
}

Types DepthwiseInputGradient::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.output_shape()}, {geometry.kernel_shape()}});
  return {{geometry.input_shape()}};
}

Types DepthwiseKernelGradient::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.input_shape()}, {geometry.output_shape()}});
  return {{geometry.kernel_shape()}};
}

}  // namespace cnnbench
