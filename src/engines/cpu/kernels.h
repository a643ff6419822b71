#pragma once

#include <memory>

#include "engines/cpu/overlap.h"
#include "engines/cpu/products/choice.h"
#include "engines/host/kernel.h"
#include "engines/precision.h"

namespace cnnbench::cpu {

class OneDnn;

struct Context : Site {
  std::shared_ptr<OneDnn> onednn;
  Algorithm algorithm = Algorithm::kOneDnn;  // if the op has several
  Precision precision = Precision::kFp32;
  Overlap overlap;
};

// batch_norm.cpp. The first two take an addend and a ReLU as their epilogue, the gradient an addend.
Kernel make_kernel(const BatchNorm& op, const Context& context);
Kernel make_kernel(const Normalize& op, const Context& context);
Kernel make_kernel(const BatchNormGradient& op, const Context& context);
Kernel make_kernel(const NormalizeFactors& op, const Context& context);
Kernel make_kernel(const UpdateMovingStatistics& op, const Context& context);

// channels.cpp
Kernel make_kernel(const Concat& op, const Context& context);
Kernel make_kernel(const LocalResponseNorm& op, const Context& context);
Kernel make_kernel(const LocalResponseNormGradient& op, const Context& context);
Kernel make_kernel(const SliceChannels& op, const Context& context);

// products/choice.cpp
Kernel make_kernel(const Conv& op, const Context& context);
Kernel make_kernel(const ConvInputGradient& op, const Context& context);
Kernel make_kernel(const ConvKernelGradient& op, const Context& context);
Kernel make_kernel(const MatMul& op, const Context& context);

// flatten.cpp
Kernel make_kernel(const Flatten& op, const Context& context);
Kernel make_kernel(const Unflatten& op, const Context& context);

// depthwise.cpp. The first two take any epilogue.
Kernel make_kernel(const DepthwiseConv& op, const Context& context);
Kernel make_kernel(const DepthwiseInputGradient& op, const Context& context);
Kernel make_kernel(const DepthwiseKernelGradient& op, const Context& context);

// elementwise.cpp. The first two take a ReLU as their epilogue.
Kernel make_kernel(const Add& op, const Context& context);
Kernel make_kernel(const BiasAdd& op, const Context& context);
Kernel make_kernel(const Copy& op, const Context& context);
Kernel make_kernel(const Dropout& op, const Context& context);
Kernel make_kernel(const Fill& op, const Context& context);
Kernel make_kernel(const PutExamples& op, const Context& context);
Kernel make_kernel(const Relu& op, const Context& context);
Kernel make_kernel(const ReluGradient& op, const Context& context);
Kernel make_kernel(const SumRows& op, const Context& context);
Kernel make_kernel(const TakeExamples& op, const Context& context);

// generic.cpp
Kernel make_kernel(const Mapping& work, const Context& context);
Kernel make_kernel(const Contraction& work, const Context& context);
Kernel make_kernel(const MappingOp auto& op, const Context& context) {
  return make_kernel(op.mapping(context.graph.types(context.node.inputs)), context);
}
Kernel make_kernel(const ContractionOp auto& op, const Context& context) {
  return make_kernel(op.contraction(context.graph.types(context.node.inputs)), context);
}
Kernel make_kernel(const Constant& op, const Context& context);
Kernel make_kernel(const Gather& op, const Context& context);
Kernel make_kernel(const GatherGradient& op, const Context& context);

// loss.cpp
Kernel make_kernel(const SoftmaxCrossEntropy& op, const Context& context);
Kernel make_kernel(const SoftmaxCrossEntropyGradient& op, const Context& context);

// pooling.cpp. The first three take any epilogue.
Kernel make_kernel(const AveragePool& op, const Context& context);
Kernel make_kernel(const AveragePoolGradient& op, const Context& context);
Kernel make_kernel(const MaxPoolGradient& op, const Context& context);
Kernel make_kernel(const MaxPool& op, const Context& context);
Kernel make_kernel(const SpatialMean& op, const Context& context);
Kernel make_kernel(const SpatialMeanGradient& op, const Context& context);

// update.cpp
Kernel make_kernel(const Accumulate& op, const Context& context);
Kernel make_kernel(const AdamRate& op, const Context& context);
Kernel make_kernel(const CheckFinite& op, const Context& context);
Kernel make_kernel(const L2Penalty& op, const Context& context);
Kernel make_kernel(const Update& op, const Context& context);

// Declaring an overload above is what makes the engine support an op.
template <typename Kind>
concept HasKernel = requires(Kind op, Context context) { make_kernel(op, context); };

// By the overload for the context's node.
Kernel kernel_for(const Context& context);

}  // namespace cnnbench::cpu
