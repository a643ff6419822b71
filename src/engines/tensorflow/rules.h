#pragma once

#include "engines/tensorflow/lowering.h"

// For each op of ours, the ops that tf_cnn_benchmarks and tf.gradients would have made. TensorFlow's
// optimizer and kernels tell apart forms that mean the same, so these keep to the original's.

namespace cnnbench::engines::tensorflow {

// generic_rules.cpp
void lower(const BatchMatMul& op, const Node& node, Lowering& to);
void lower(const Binary& op, const Node& node, Lowering& to);
void lower(const Broadcast& op, const Node& node, Lowering& to);
void lower(const Constant& op, const Node& node, Lowering& to);
void lower(const Dot& op, const Node& node, Lowering& to);
void lower(const Gather& op, const Node& node, Lowering& to);
void lower(const GatherGradient& op, const Node& node, Lowering& to);
void lower(const Reduce& op, const Node& node, Lowering& to);
void lower(const Resample& op, const Node& node, Lowering& to);
void lower(const Reshape& op, const Node& node, Lowering& to);
void lower(const Transpose& op, const Node& node, Lowering& to);
void lower(const Unary& op, const Node& node, Lowering& to);
void lower(const UnaryGradient& op, const Node& node, Lowering& to);
// Of an fp32 tensor of that shape.
Output resampled(OpWriter& ops, const Resample& op, Output x, const Shape& shape);

// patch_rules.cpp: any convolution or gradient of one, where TensorFlow has no kernel for it.
void lower_by_patches(const GeneralGeometry& geometry, ConvResult result, const Node& node, Lowering& to);

// layer_rules.cpp
void lower(const Add& op, const Node& node, Lowering& to);
void lower(const BatchNorm& op, const Node& node, Lowering& to);
void lower(const BatchNormGradient& op, const Node& node, Lowering& to);
void lower(const BiasAdd& op, const Node& node, Lowering& to);
void lower(const Concat& op, const Node& node, Lowering& to);
void lower(const Copy& op, const Node& node, Lowering& to);
void lower(const Fill& op, const Node& node, Lowering& to);
void lower(const Flatten& op, const Node& node, Lowering& to);
void lower(const LocalResponseNorm& op, const Node& node, Lowering& to);
void lower(const LocalResponseNormGradient& op, const Node& node, Lowering& to);
void lower(const MatMul& op, const Node& node, Lowering& to);
void lower(const Normalize& op, const Node& node, Lowering& to);
void lower(const Relu& op, const Node& node, Lowering& to);
void lower(const ReluGradient& op, const Node& node, Lowering& to);
void lower(const SliceChannels& op, const Node& node, Lowering& to);
void lower(const SpatialMean& op, const Node& node, Lowering& to);
void lower(const SpatialMeanGradient& op, const Node& node, Lowering& to);
void lower(const SumRows& op, const Node& node, Lowering& to);
void lower(const Unflatten& op, const Node& node, Lowering& to);
void lower(const UpdateMovingStatistics& op, const Node& node, Lowering& to);

// training_rules.cpp
void lower(const Accumulate& op, const Node& node, Lowering& to);
void lower(const AdamRate& op, const Node& node, Lowering& to);
void lower(const CheckFinite& op, const Node& node, Lowering& to);
void lower(const Dropout& op, const Node& node, Lowering& to);
void lower(const L2Penalty& op, const Node& node, Lowering& to);
void lower(const SoftmaxCrossEntropy& op, const Node& node, Lowering& to);
void lower(const SoftmaxCrossEntropyGradient& op, const Node& node, Lowering& to);
void lower(const Update& op, const Node& node, Lowering& to);

// window_rules.cpp
void lower(const AveragePool& op, const Node& node, Lowering& to);
void lower(const AveragePoolGradient& op, const Node& node, Lowering& to);
void lower(const Conv& op, const Node& node, Lowering& to);
void lower(const ConvInputGradient& op, const Node& node, Lowering& to);
void lower(const ConvWeightGradient& op, const Node& node, Lowering& to);
void lower(const DepthwiseConv& op, const Node& node, Lowering& to);
void lower(const DepthwiseInputGradient& op, const Node& node, Lowering& to);
void lower(const DepthwiseWeightGradient& op, const Node& node, Lowering& to);
void lower(const GeneralConv& op, const Node& node, Lowering& to);
void lower(const GeneralInputGradient& op, const Node& node, Lowering& to);
void lower(const GeneralWeightGradient& op, const Node& node, Lowering& to);
void lower(const MaxPool& op, const Node& node, Lowering& to);
void lower(const MaxPoolGradient& op, const Node& node, Lowering& to);

// Declaring an overload above is what makes the engine support an op.
template <typename Kind>
concept HasRule = requires(Kind op, Node node, Lowering to) { lower(op, node, to); };

}  // namespace cnnbench::engines::tensorflow
