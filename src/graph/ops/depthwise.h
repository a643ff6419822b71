#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ops/rules.h"
#include "graph/window.h"

namespace cnnbench {

// Of a convolution that keeps the channels apart, each with a window of weights of its own.
struct DepthwiseGeometry {
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;

  Shape input_shape() const { return window.input_shape(batch, channels); }
  Shape output_shape() const { return window.output_shape(batch, channels); }
  Shape kernel_shape() const { return {window.rows.size, window.columns.size, channels, 1}; }

  double flops() const;
};

// (x, kernel) -> y
struct DepthwiseConv {
  static constexpr std::string_view kName = "depthwise_conv";
  DepthwiseGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
  void gradient(Backward& backward) const;
};

// (dy, kernel) -> dx
struct DepthwiseInputGradient {
  static constexpr std::string_view kName = "depthwise_input_gradient";
  DepthwiseGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
};

// (x, dy) -> dkernel
struct DepthwiseKernelGradient {
  static constexpr std::string_view kName = "depthwise_kernel_gradient";
  DepthwiseGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
};

}  // namespace cnnbench
