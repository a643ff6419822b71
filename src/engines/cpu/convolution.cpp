#include <algorithm>

#include "engines/cpu/conv/algorithms.h"
#include "engines/cpu/kernels.h"
#include "engines/cpu/simd/winograd.h"

namespace cnnbench::cpu {
namespace {

// With fewer channels a tile's vectors are mostly empty, and oneDNN's special cases win.
constexpr int64_t kFewestChannels = 16;

bool uses_winograd(const ConvGeometry& geometry, OwnConvolutions own) {
  const Window& window = geometry.window;
  const auto is_dense_3 = [](const WindowAxis& axis) { return axis.size == 3 && axis.stride == 1; };
  const int64_t channels = std::min(geometry.in_channels, geometry.out_channels);
  if (!own.winograd || !is_dense_3(window.rows) || !is_dense_3(window.columns) ||
      channels < kFewestChannels / 2) {
    return false;
  }
  const int64_t tiles = geometry.batch * divide_up(window.rows.output(), simd::kWinogradOutputs) *
                        divide_up(window.columns.output(), simd::kWinogradOutputs);
  const bool tiles_half_full = geometry.output_shape().rows() * 2 >= tiles * 16;
  // Transformed weights are four times as large. With few tiles, reading them takes longer than is saved.
  return tiles_half_full && tiles * 16 >= channels;
}

bool uses_pointwise(const ConvGeometry& geometry, OwnConvolutions own) {
  const bool even = geometry.in_channels % 2 == 0 && geometry.out_channels % 2 == 0;
  return own.gemm && geometry.window.cells() == 1 && (even || !own.even_channels_only) &&
         std::min(geometry.in_channels, geometry.out_channels) >= kFewestChannels;
}

Kernel overwriting_addend(Kernel kernel, const Node& node) {
  if (node.epilogue.addend) {
    kernel.overwrites = {{.output = node.outputs[0], .input = *node.epilogue.addend}};
  }
  return kernel;
}

}  // namespace

bool takes_epilogue(const ConvGeometry& geometry, OwnConvolutions own) {
  return uses_winograd(geometry, own) || uses_pointwise(geometry, own);
}

Kernel make_kernel(const Conv& op, const Context& context) {
  if (uses_winograd(op.geometry, context.own)) {
    return overwriting_addend(winograd_conv(op.geometry, context.pool), context.node);
  }
  if (uses_pointwise(op.geometry, context.own)) {
    return overwriting_addend(pointwise_conv(op.geometry, context), context.node);
  }
  return onednn_conv(op.geometry, context);
}

Kernel make_kernel(const ConvInputGradient& op, const Context& context) {
  if (uses_winograd(op.geometry, context.own)) {
    return overwriting_addend(winograd_conv_input_gradient(op.geometry, context.pool), context.node);
  }
  if (uses_pointwise(op.geometry, context.own)) {
    return overwriting_addend(pointwise_conv_input_gradient(op.geometry, context), context.node);
  }
  return onednn_conv_input_gradient(op.geometry, context);
}

Kernel make_kernel(const ConvKernelGradient& op, const Context& context) {
  if (uses_winograd(op.geometry, context.own)) {
    return winograd_conv_kernel_gradient(op.geometry, context.pool);
  }
  if (context.own.gemm && op.geometry.out_channels >= kFewestChannels) {
    return gathered_conv_kernel_gradient(op.geometry, context);
  }
  return onednn_conv_kernel_gradient(op.geometry, context);
}

}  // namespace cnnbench::cpu
