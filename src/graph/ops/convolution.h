#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ops/rules.h"
#include "graph/window.h"

namespace cnnbench {

// What a convolution and its two gradients have in common. Images are NHWC and kernels HWIO.
struct ConvGeometry {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  Window window;

  Shape input_shape() const { return window.input_shape(batch, in_channels); }
  Shape output_shape() const { return window.output_shape(batch, out_channels); }
  Shape kernel_shape() const { return {window.rows.size, window.columns.size, in_channels, out_channels}; }

  // Of direct convolution, padding included, whichever algorithm runs.
  double flops() const;
};

// (x, kernel) -> y
struct Conv {
  static constexpr std::string_view kName = "conv";
  ConvGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
  void gradient(Backward& backward) const;
};

// (dy, kernel) -> dx
struct ConvInputGradient {
  static constexpr std::string_view kName = "conv_input_gradient";
  ConvGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
};

// (x, dy) -> dkernel
struct ConvKernelGradient {
  static constexpr std::string_view kName = "conv_kernel_gradient";
  ConvGeometry geometry;

  Types infer(const Types& inputs) const;
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
};

}  // namespace cnnbench
