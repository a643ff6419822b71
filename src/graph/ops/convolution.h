#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "graph/ops/rules.h"
#include "graph/window.h"

namespace cnnbench::graph {

// What a convolution and its two gradients have in common. Activations are NHWC and weights HWIO.
struct ConvGeometry {
  static constexpr std::array kNames = {"conv", "conv_input_gradient", "conv_kernel_gradient"};
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  Window window;

  Shape input_shape() const { return window.input_shape(batch, in_channels); }
  Shape output_shape() const { return window.output_shape(batch, out_channels); }
  Shape kernel_shape() const { return {window.rows.size, window.columns.size, in_channels, out_channels}; }

  double flops() const;
};

// A depthwise convolution filters each channel on its own.
struct DepthwiseGeometry {
  static constexpr std::array kNames = {"depthwise_conv", "depthwise_input_gradient",
                                        "depthwise_kernel_gradient"};
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;

  Shape input_shape() const { return window.input_shape(batch, channels); }
  Shape output_shape() const { return window.output_shape(batch, channels); }
  Shape kernel_shape() const { return {window.rows.size, window.columns.size, channels, 1}; }

  double flops() const;
};

// The convolutions that the other two cannot state: with groups, dilation or more padding. Output channel o
// belongs to group o / (out_channels / groups), and sees only that group's input channels.
struct GeneralGeometry {
  static constexpr std::array kNames = {"general_conv", "general_input_gradient", "general_kernel_gradient"};
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  Window window;

  Shape input_shape() const { return window.input_shape(batch, in_channels); }
  Shape output_shape() const { return window.output_shape(batch, out_channels); }
  Shape kernel_shape() const {
    return {window.rows.size, window.columns.size, in_channels / groups, out_channels};
  }

  double flops() const;
};

// Whether a Conv or a DepthwiseConv may have it: it has no dilation, and less padding than its size along
// each axis. Tuned kernels count on that.
bool is_plain(const Window& window);

enum class ConvResult : uint8_t {
  kOutput,          // (x, weights) -> y
  kInputGradient,   // (dy, weights) -> dx, which is also the transposed convolution
  kWeightGradient,  // (x, dy) -> dweights
};

template <typename Geometry, ConvResult kResult>
struct ConvOp {
  static constexpr std::string_view kName = Geometry::kNames[static_cast<size_t>(kResult)];
  static constexpr Traits kTraits{.per_example = kResult == ConvResult::kOutput,
                                  .takes_views = std::is_same_v<Geometry, DepthwiseGeometry>,
                                  .reads_weights = kResult != ConvResult::kWeightGradient,
                                  .fp32_output = kResult == ConvResult::kWeightGradient};
  Geometry geometry;

  Types infer(const Types& inputs) const;
  // Of direct convolution, padding included, whichever algorithm runs.
  double flops(const Types& /*inputs*/) const { return geometry.flops(); }
  void gradient(Backward& backward) const
    requires(kResult != ConvResult::kWeightGradient);
};

using Conv = ConvOp<ConvGeometry, ConvResult::kOutput>;
using ConvInputGradient = ConvOp<ConvGeometry, ConvResult::kInputGradient>;
using ConvWeightGradient = ConvOp<ConvGeometry, ConvResult::kWeightGradient>;
using DepthwiseConv = ConvOp<DepthwiseGeometry, ConvResult::kOutput>;
using DepthwiseInputGradient = ConvOp<DepthwiseGeometry, ConvResult::kInputGradient>;
using DepthwiseWeightGradient = ConvOp<DepthwiseGeometry, ConvResult::kWeightGradient>;
using GeneralConv = ConvOp<GeneralGeometry, ConvResult::kOutput>;
using GeneralInputGradient = ConvOp<GeneralGeometry, ConvResult::kInputGradient>;
using GeneralWeightGradient = ConvOp<GeneralGeometry, ConvResult::kWeightGradient>;

}  // namespace cnnbench::graph
