#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/thread_pool.h"
#include "engines/host/operands.h"
#include "graph/op.h"

namespace cnnbench::engines::reference {

struct Call : Operands {
  Types input_types;
  std::vector<Shape> output_shapes;
  ThreadPool* pool = nullptr;

  const Shape& shape(size_t input) const { return input_types.at(input).shape; }
};

// Calls visit(tap, input pixel) for each real cell under the window of one output pixel. Pixels are numbered
// through the whole batch, and taps row by row.
template <typename Visit>
void for_each_tap(const Window& window, int64_t output_pixel, const Visit& visit) {
  const int64_t column = output_pixel % window.columns.output();
  const int64_t row = output_pixel / window.columns.output() % window.rows.output();
  const int64_t image = output_pixel / window.columns.output() / window.rows.output();
  for (int64_t tap = 0; tap < window.cells(); ++tap) {
    const int64_t y =
        row * window.rows.stride - window.rows.pad_before + tap / window.columns.size * window.rows.dilation;
    const int64_t x = column * window.columns.stride - window.columns.pad_before +
                      tap % window.columns.size * window.columns.dilation;
    if (y >= 0 && y < window.rows.input && x >= 0 && x < window.columns.input) {
      visit(tap, (image * window.rows.input + y) * window.columns.input + x);
    }
  }
}

inline double activate(const Relu& relu, double x) { return std::clamp<double>(x, 0, relu.cap); }
inline double activate(const Unary& op, double x) {
  return Formula{.kind = Formula::Kind::kFunction, .function = op.function}(x, x);
}
inline bool passes_gradient(const Relu& relu, double y) { return y > 0 && y < relu.cap; }

// conv_gemm.cpp
void run(const Conv& op, const Call& call);
void run(const ConvInputGradient& op, const Call& call);
void run(const ConvWeightGradient& op, const Call& call);
void run(const DepthwiseConv& op, const Call& call);
void run(const DepthwiseInputGradient& op, const Call& call);
void run(const DepthwiseWeightGradient& op, const Call& call);
void run(const Flatten& op, const Call& call);
void run(const GeneralConv& op, const Call& call);
void run(const GeneralInputGradient& op, const Call& call);
void run(const GeneralWeightGradient& op, const Call& call);
void run(const MatMul& op, const Call& call);
void run(const Unflatten& op, const Call& call);

// elementwise.cpp
void run(const Add& op, const Call& call);
void run(const BiasAdd& op, const Call& call);
void run(const Constant& op, const Call& call);
void run(const Contraction& work, const Call& call);
void run(const Copy& op, const Call& call);
void run(const Dropout& op, const Call& call);
void run(const Fill& op, const Call& call);
void run(const Gather& op, const Call& call);
void run(const GatherGradient& op, const Call& call);
void run(const Mapping& work, const Call& call);
void run(const PutExamples& op, const Call& call);
void run(const Relu& op, const Call& call);
void run(const ReluGradient& op, const Call& call);
void run(const Resample& op, const Call& call);
void run(const SumRows& op, const Call& call);
void run(const TakeExamples& op, const Call& call);

// layers.cpp
void run(const AveragePool& op, const Call& call);
void run(const AveragePoolGradient& op, const Call& call);
void run(const BatchNorm& op, const Call& call);
void run(const BatchNormGradient& op, const Call& call);
void run(const Concat& op, const Call& call);
void run(const LocalResponseNorm& op, const Call& call);
void run(const LocalResponseNormGradient& op, const Call& call);
void run(const MaxPool& op, const Call& call);
void run(const MaxPoolGradient& op, const Call& call);
void run(const Normalize& op, const Call& call);
void run(const NormalizeFactors& op, const Call& call);
void run(const SliceChannels& op, const Call& call);
void run(const SpatialMean& op, const Call& call);
void run(const SpatialMeanGradient& op, const Call& call);
void run(const UpdateMovingStatistics& op, const Call& call);

// training.cpp
void run(const Accumulate& op, const Call& call);
void run(const AdamRate& op, const Call& call);
void run(const CheckFinite& op, const Call& call);
void run(const L2Penalty& op, const Call& call);
void run(const SoftmaxCrossEntropy& op, const Call& call);
void run(const SoftmaxCrossEntropyGradient& op, const Call& call);
void run(const Update& op, const Call& call);

void run(const MappingOp auto& op, const Call& call) { run(op.mapping(call.input_types), call); }
void run(const ContractionOp auto& op, const Call& call) { run(op.contraction(call.input_types), call); }

template <typename Kind>
concept HasKernel = requires(Kind op, Call call) { run(op, call); };

}  // namespace cnnbench::engines::reference
