#pragma once

#include <optional>

#include "engines/cpu/kernels.h"
#include "engines/cpu/norm_passes.h"

// The ways to run the ops that are mostly multiply-adds. choice.h says which may run what.

namespace cnnbench::cpu {

// The norm that a convolution has taken a pass over from, if any.
inline std::optional<NormPasses> partner_of(const Context& context) {
  if (context.overlap.norm == 0) {
    return std::nullopt;
  }
  return NormPasses(context.graph, context.graph.nodes()[context.index() + context.overlap.norm],
                    context.pool);
}

// Any geometry and precision, without an epilogue.
Kernel onednn_conv(const ConvGeometry& geometry, const Context& context);
Kernel onednn_conv_input_gradient(const ConvGeometry& geometry, const Context& context);
Kernel onednn_conv_kernel_gradient(const ConvGeometry& geometry, const Context& context);

// 1x1 windows of any stride, as matrix products. The input gradient's epilogue may have only an addend. In
// bf16 these and the next need simd::multiplies_pairs(), and these even numbers of channels.
Kernel pointwise_conv(const ConvGeometry& geometry, const Context& context);
Kernel pointwise_conv_input_gradient(const ConvGeometry& geometry, const Context& context);

// Any geometry, as a matrix product over gathered patches, without an epilogue.
Kernel gathered_conv_kernel_gradient(const ConvGeometry& geometry, const Context& context);
bool gathers_dy_once(const ConvGeometry& geometry);

// 3x3 windows of stride 1, in fp32. The kernel gradient takes no epilogue.
Kernel winograd_conv(const ConvGeometry& geometry, ThreadPool& pool);
Kernel winograd_conv_input_gradient(const ConvGeometry& geometry, ThreadPool& pool);
Kernel winograd_conv_kernel_gradient(const ConvGeometry& geometry, ThreadPool& pool);

Kernel onednn_matmul(const MatMul& op, MatMul::Sizes sizes, const Context& context);
// In fp32. The weights, or their gradient, pass through the cache once, so they may be of any size.
Kernel streamed_matmul(const MatMul& op, MatMul::Sizes sizes, ThreadPool& pool);

}  // namespace cnnbench::cpu
