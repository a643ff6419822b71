#pragma once

#include "engines/cuda/lowering/site.h"
#include "graph/op.h"

// Each adds the calls of one node to its site.

namespace cnnbench::cuda {

// batch_norm.cpp
void lower(const BatchNorm& op, Site& site);
void lower(const BatchNormGradient& op, Site& site);
void lower(const Normalize& op, Site& site);
void lower(const UpdateMovingStatistics& op, Site& site);

// convolution.cpp
void lower(const Conv& op, Site& site);
void lower(const ConvInputGradient& op, Site& site);
void lower(const ConvKernelGradient& op, Site& site);

// dense.cpp
void lower(const MatMul& op, Site& site);
void lower(const Flatten& op, Site& site);
void lower(const Unflatten& op, Site& site);

// elementwise.cpp
void lower(const Add& op, Site& site);
void lower(const BiasAdd& op, Site& site);
void lower(const Concat& op, Site& site);
void lower(const Copy& op, Site& site);
void lower(const Dropout& op, Site& site);
void lower(const Fill& op, Site& site);
void lower(const LocalResponseNorm& op, Site& site);
void lower(const LocalResponseNormGradient& op, Site& site);
void lower(const Relu& op, Site& site);
void lower(const ReluGradient& op, Site& site);
void lower(const SliceChannels& op, Site& site);
void lower(const SumRows& op, Site& site);

// generic.cpp
void lower(const Mapping& work, Site& site);
void lower(const Contraction& work, Site& site);
void lower(const MappingOp auto& op, Site& site) {
  lower(op.mapping(site.graph().types(site.node().inputs)), site);
}
void lower(const ContractionOp auto& op, Site& site) {
  lower(op.contraction(site.graph().types(site.node().inputs)), site);
}
void lower(const Constant& op, Site& site);
void lower(const Gather& op, Site& site);
void lower(const GatherGradient& op, Site& site);

// training.cpp
void lower(const Accumulate& op, Site& site);
void lower(const AdamRate& op, Site& site);
void lower(const CheckFinite& op, Site& site);
void lower(const L2Penalty& op, Site& site);
void lower(const SoftmaxCrossEntropy& op, Site& site);
void lower(const SoftmaxCrossEntropyGradient& op, Site& site);
void lower(const Update& op, Site& site);

// windows.cpp
void lower(const AveragePool& op, Site& site);
void lower(const AveragePoolGradient& op, Site& site);
void lower(const DepthwiseConv& op, Site& site);
void lower(const DepthwiseInputGradient& op, Site& site);
void lower(const DepthwiseKernelGradient& op, Site& site);
void lower(const MaxPool& op, Site& site);
void lower(const MaxPoolGradient& op, Site& site);
void lower(const SpatialMean& op, Site& site);
void lower(const SpatialMeanGradient& op, Site& site);

// Declaring an overload above is what makes the engine support an op.
template <typename Kind>
concept HasLowering = requires(Kind op, Site site) { lower(op, site); };

}  // namespace cnnbench::cuda
