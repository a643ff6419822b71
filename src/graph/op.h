#pragma once

#include <string_view>
#include <variant>

#include "graph/ops/batch_norm.h"
#include "graph/ops/channels.h"
#include "graph/ops/convolution.h"
#include "graph/ops/dense.h"
#include "graph/ops/depthwise.h"
#include "graph/ops/dropout.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/examples.h"
#include "graph/ops/loss.h"
#include "graph/ops/pooling.h"
#include "graph/ops/update.h"

namespace cnnbench {

// A closed list, so an engine that lacks an op fails to compile.
using Op =
    std::variant<Accumulate, AdamRate, Add, AveragePool, AveragePoolGradient, BatchNorm, BatchNormGradient,
                 BiasAdd, CheckFinite, Concat, Conv, ConvInputGradient, ConvKernelGradient, Copy,
                 DepthwiseConv, DepthwiseInputGradient, DepthwiseKernelGradient, Dropout, Fill, Flatten,
                 L2Penalty, LocalResponseNorm, LocalResponseNormGradient, MatMul, MaxPool, MaxPoolGradient,
                 Normalize, NormalizeFactors, PutExamples, Relu, ReluGradient, SliceChannels,
                 SoftmaxCrossEntropy, SoftmaxCrossEntropyGradient, SpatialMean, SpatialMeanGradient, SumRows,
                 TakeExamples, Unflatten, Update, UpdateMovingStatistics>;

std::string_view op_name(const Op& op);
Types infer_outputs(const Op& op, const Types& inputs);
double op_flops(const Op& op, const Types& inputs);
bool writes_variables(const Op& op);

}  // namespace cnnbench
