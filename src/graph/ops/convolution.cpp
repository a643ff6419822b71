#include "graph/ops/convolution.h"

#include "base/text.h"
#include "graph/autodiff.h"

namespace cnnbench::graph {

double ConvGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) *
         static_cast<double>(window.cells() * in_channels);
}

double DepthwiseGeometry::flops() const {
  return 2.0 * static_cast<double>(output_shape().elements()) * static_cast<double>(window.cells());
}

double GeneralGeometry::flops() const {
  const int64_t group_inputs = in_channels / groups;
  return 2.0 * static_cast<double>(output_shape().elements()) *
         static_cast<double>(window.cells() * group_inputs);
}

bool is_plain(const Window& window) {
  const auto pads_little = [](const WindowAxis& axis) {
    return axis.pad_before + axis.pad_after < axis.size;
  };
  return !window.is_dilated() && pads_little(window.rows) && pads_little(window.columns);
}

template <typename Geometry, ConvResult kResult>
Types ConvOp<Geometry, kResult>::infer(const Types& inputs) const {
  if constexpr (std::is_same_v<Geometry, GeneralGeometry>) {
    if (geometry.groups < 1 || geometry.in_channels % geometry.groups != 0 ||
        geometry.out_channels % geometry.groups != 0) {
      throw GraphError(formatted("{} groups do not divide {} input and {} output channels", geometry.groups,
                                 geometry.in_channels, geometry.out_channels));
    }
  } else if (!is_plain(geometry.window)) {
    throw GraphError("takes no dilation, and less padding than its size");
  }
  const TensorType x{geometry.input_shape()};
  const TensorType weights{geometry.kernel_shape()};
  const TensorType y{geometry.output_shape()};
  expect_types(inputs, {kResult == ConvResult::kInputGradient ? y : x,
                        kResult == ConvResult::kWeightGradient ? y : weights});
  return {kResult == ConvResult::kOutput ? y : kResult == ConvResult::kInputGradient ? x : weights};
}

template <typename Geometry, ConvResult kResult>
void ConvOp<Geometry, kResult>::gradient(Backward& backward) const
  requires(kResult != ConvResult::kWeightGradient)
{
  constexpr bool kTransposed = kResult == ConvResult::kInputGradient;
  // The weight gradient comes first: it is the last reader of x, whose memory dx can then have.
  backward.derive(
      1, ConvOp<Geometry, ConvResult::kWeightGradient>{geometry},
      {kTransposed ? backward.dy() : backward.input(0), kTransposed ? backward.input(0) : backward.dy()});
  constexpr ConvResult kOpposite = kTransposed ? ConvResult::kOutput : ConvResult::kInputGradient;
  backward.derive(0, ConvOp<Geometry, kOpposite>{geometry}, {backward.dy(), backward.input(1)});
}

template struct ConvOp<ConvGeometry, ConvResult::kOutput>;
template struct ConvOp<ConvGeometry, ConvResult::kInputGradient>;
template struct ConvOp<ConvGeometry, ConvResult::kWeightGradient>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kOutput>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kInputGradient>;
template struct ConvOp<DepthwiseGeometry, ConvResult::kWeightGradient>;
template struct ConvOp<GeneralGeometry, ConvResult::kOutput>;
template struct ConvOp<GeneralGeometry, ConvResult::kInputGradient>;
template struct ConvOp<GeneralGeometry, ConvResult::kWeightGradient>;

}  // namespace cnnbench::graph
