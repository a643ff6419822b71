#pragma once

#include <memory>

#include "engines/cpu/conv_gemm/choice.h"
#include "engines/cpu/overlap.h"
#include "engines/host/kernel.h"
#include "engines/precision.h"

namespace cnnbench::engines::cpu {

class OneDnn;

struct Context : Site {
  std::shared_ptr<OneDnn> onednn;
  Algorithm algorithm = Algorithm::kOneDnn;  // if the op has several
  Precision precision = Precision::kFp32;
  Overlap overlap;
};

// attention.cpp
Kernel make_kernel(const Attention& op, const Context& context);
Kernel make_kernel(const AttentionGradient& gradient, const Context& context);
Kernel make_kernel(const BatchMatMul& op, const Context& context);
Kernel make_kernel(const Softmax& op, const Context& context);
Kernel make_kernel(const SoftmaxGradient& op, const Context& context);

// batch_norm.cpp
Kernel make_kernel(const BatchNorm& op, const Context& context);
Kernel make_kernel(const BatchNormGradient& op, const Context& context);
Kernel make_kernel(const Normalize& op, const Context& context);
Kernel make_kernel(const NormalizeFactors& op, const Context& context);
Kernel make_kernel(const UpdateMovingStatistics& op, const Context& context);

// elementwise.cpp
Kernel make_kernel(const Add& op, const Context& context);
Kernel make_kernel(const BiasAdd& op, const Context& context);
Kernel make_kernel(const Concat& op, const Context& context);
Kernel make_kernel(const Copy& op, const Context& context);
Kernel make_kernel(const Dropout& op, const Context& context);
Kernel make_kernel(const Fill& op, const Context& context);
Kernel make_kernel(const Flatten& op, const Context& context);
Kernel make_kernel(const LayerNorm& op, const Context& context);
Kernel make_kernel(const LayerNormGradient& op, const Context& context);
Kernel make_kernel(const LocalResponseNorm& op, const Context& context);
Kernel make_kernel(const LocalResponseNormGradient& op, const Context& context);
Kernel make_kernel(const PutExamples& op, const Context& context);
Kernel make_kernel(const Relu& op, const Context& context);
Kernel make_kernel(const ReluGradient& op, const Context& context);
Kernel make_kernel(const SliceChannels& op, const Context& context);
Kernel make_kernel(const SumRows& op, const Context& context);
Kernel make_kernel(const TakeExamples& op, const Context& context);
Kernel make_kernel(const Unflatten& op, const Context& context);

// general_conv.cpp
Kernel make_kernel(const GeneralConv& op, const Context& context);
Kernel make_kernel(const GeneralInputGradient& op, const Context& context);
Kernel make_kernel(const GeneralWeightGradient& op, const Context& context);

// generic.cpp
Kernel make_kernel(const Constant& op, const Context& context);
Kernel make_kernel(const Contraction& work, const Context& context);
Kernel make_kernel(const Gather& op, const Context& context);
Kernel make_kernel(const GatherGradient& op, const Context& context);
Kernel make_kernel(const Mapping& work, const Context& context);
Kernel make_kernel(const Resample& op, const Context& context);

// conv_gemm/choice.cpp
Kernel make_kernel(const Conv& op, const Context& context);
Kernel make_kernel(const ConvInputGradient& op, const Context& context);
Kernel make_kernel(const ConvWeightGradient& op, const Context& context);
Kernel make_kernel(const MatMul& op, const Context& context);

// training.cpp
Kernel make_kernel(const Accumulate& op, const Context& context);
Kernel make_kernel(const AdamRate& op, const Context& context);
Kernel make_kernel(const CheckFinite& op, const Context& context);
Kernel make_kernel(const L2Penalty& op, const Context& context);
Kernel make_kernel(const SoftmaxCrossEntropy& op, const Context& context);
Kernel make_kernel(const SoftmaxCrossEntropyGradient& op, const Context& context);
Kernel make_kernel(const Update& op, const Context& context);

// windows.cpp
Kernel make_kernel(const AveragePool& op, const Context& context);
Kernel make_kernel(const AveragePoolGradient& op, const Context& context);
Kernel make_kernel(const DepthwiseConv& op, const Context& context);
Kernel make_kernel(const DepthwiseInputGradient& op, const Context& context);
Kernel make_kernel(const DepthwiseWeightGradient& op, const Context& context);
Kernel make_kernel(const MaxPool& op, const Context& context);
Kernel make_kernel(const MaxPoolGradient& op, const Context& context);
Kernel make_kernel(const SpatialMean& op, const Context& context);
Kernel make_kernel(const SpatialMeanGradient& op, const Context& context);

Kernel make_kernel(const MappingOp auto& op, const Context& context) {
  return make_kernel(op.mapping(context.graph.types(context.node.inputs)), context);
}
Kernel make_kernel(const ContractionOp auto& op, const Context& context) {
  return make_kernel(op.contraction(context.graph.types(context.node.inputs)), context);
}

// Declaring an overload above is what makes the engine support an op.
template <typename Kind>
concept HasKernel = requires(Kind op, Context context) { make_kernel(op, context); };

// By the overload for the context's node.
Kernel kernel_for(const Context& context);

// What the passes ask of these kernels. `algorithm` is the one chosen for the node, if it has several.
bool has_kernel(const Node& node);
bool supports_epilogue(const Node& node, Algorithm algorithm);
bool takes_bf16(const Node& node);
bool takes_view(const Graph& graph, const Node& node, Value value, Algorithm algorithm);

}  // namespace cnnbench::engines::cpu
