#include "graph/ops/convolution.h"

#include "graph/autodiff.h"

namespace cnnbench::graph {

double ConvGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) *
         static_cast<double>(window.cells() * in_channels);
}

double DepthwiseGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) * static_cast<double>(window.cells());
}

template <typename Geometry, ConvResult kResult>
Types ConvOp<Geometry, kResult>::infer(const Types& inputs) const {
  const TensorType x{geometry.input_shape()};
  const TensorType weights{geometry.kernel_shape()};
  const TensorType y{geometry.output_shape()};
  expect_types(inputs, {kResult == ConvResult::kInputGradient ? y : x,
                        kResult == ConvResult::kWeightGradient ? y : weights});
  return {kResult == ConvResult::kOutput ? y : kResult == ConvResult::kInputGradient ? x : weights};
}

template <typename Geometry, ConvResult kResult>
void ConvOp<Geometry, kResult>::gradient(Backward& backward) const
  requires(kResult == ConvResult::kOutput)
{
  // The weight gradient comes first: it is the last reader of x, whose memory dx can then have.
  backward.derive(1, ConvOp<Geometry, ConvResult::kWeightGradient>{geometry},
                  {backward.input(0), backward.dy()});
  backward.derive(0, ConvOp<Geometry, ConvResult::kInputGradient>{geometry},
                  {backward.dy(), backward.input(1)});
}

template struct ConvOp<ConvGeometry, ConvResult::kOutput>;
template struct ConvOp<ConvGeometry, ConvResult::kInputGradient>;
template struct ConvOp<ConvGeometry, ConvResult::kWeightGradient>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kOutput>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kInputGradient>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kWeightGradient>;

}  // namespace cnnbench::graph
