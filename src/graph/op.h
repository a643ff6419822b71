#pragma once

#include <string_view>
#include <variant>

#include "graph/ops/attention.h"
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/generic.h"
#include "graph/ops/layout.h"
#include "graph/ops/matmul.h"
#include "graph/ops/norms.h"
#include "graph/ops/pooling.h"
#include "graph/ops/training.h"

namespace cnnbench::graph {

// Every op. The reference engine has a kernel for each that cannot expand; other engines may lack any.
using Op =
    std::variant<Accumulate, AdamRate, Add, Attention, AttentionGradient, AveragePool, AveragePoolGradient,
                 BatchMatMul, BatchNorm, BatchNormGradient, BiasAdd, Binary, Broadcast, CheckFinite, Concat,
                 Constant, Conv, ConvInputGradient, ConvWeightGradient, Copy, DepthwiseConv,
                 DepthwiseInputGradient, DepthwiseWeightGradient, Dot, Dropout, Fill, Flatten, Gather,
                 GatherGradient, GeneralConv, GeneralInputGradient, GeneralWeightGradient, L2Penalty,
                 LayerNorm, LayerNormGradient, LocalResponseNorm, LocalResponseNormGradient, MatMul, MaxPool,
                 MaxPoolGradient, Normalize, NormalizeFactors, PutExamples, Reduce, Relu, ReluGradient,
                 Resample, Reshape, SliceChannels, Softmax, SoftmaxCrossEntropy, SoftmaxCrossEntropyGradient,
                 SoftmaxGradient, SpatialMean, SpatialMeanGradient, SumRows, TakeExamples, Transpose, Unary,
                 UnaryGradient, Unflatten, Update, UpdateMovingStatistics>;

// An op that other ops can compute. Its expand() takes a std::vector<Expr>, and returns the Expr of its
// output, or a vector of those of several.
template <typename Kind>
concept Composite = requires { Kind::kInputs; };

std::string_view op_name(const Op& op);
Types infer_outputs(const Op& op, const Types& inputs);
double op_flops(const Op& op, const Types& inputs);
bool has_gradient_rule(const Op& op);
bool has_expansion(const Op& op);
const Traits& op_traits(const Op& op);
inline bool writes_variables(const Op& op) { return op_traits(op).writes_variables; }

}  // namespace cnnbench::graph
