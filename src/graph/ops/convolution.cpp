#include "graph/ops/convolution.h"

#include "graph/autodiff.h"

namespace cnnbench {

double ConvGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) *
         static_cast<double>(window.cells() * in_channels);
}

Types Conv::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.input_shape()}, {geometry.kernel_shape()}});
  return {{geometry.output_shape()}};
}

void Conv::gradient(Backward& backward) const {
  // The kernel's comes first: it is the last reader of x, whose memory dx can then have.
  backward.derive(1, ConvKernelGradient{geometry}, {backward.input(0), backward.dy()});
  backward.derive(0, ConvInputGradient{geometry}, {backward.dy(), backward.input(1)});
}

Types ConvInputGradient::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.output_shape()}, {geometry.kernel_shape()}});
  return {{geometry.input_shape()}};
}

Types ConvKernelGradient::infer(const Types& inputs) const {
  expect_types(inputs, {{geometry.input_shape()}, {geometry.output_shape()}});
  return {{geometry.kernel_shape()}};
}

}  // namespace cnnbench
