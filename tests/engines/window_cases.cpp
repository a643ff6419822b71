// Cases of the windows that imported models bring: groups, dilation, transposition and any padding.

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/text.h"
#include "engines/case_makers.h"

namespace cnnbench::engines {
namespace {

template <typename Geometry>
Case forward_or_transposed(const std::string& name, const Geometry& geometry, bool transposed = false) {
  return transposed ? simple(name, ConvOp<Geometry, ConvResult::kInputGradient>{geometry},
                             {geometry.output_shape(), geometry.kernel_shape()})
                    : simple(name, ConvOp<Geometry, ConvResult::kOutput>{geometry},
                             {geometry.input_shape(), geometry.kernel_shape()});
}

Window square(WindowAxis axis) { return {axis, axis}; }

// With what an engine may fuse into the convolution.
Value grouped_block(Builder& b, Value x) {
  x = b.conv(x, {.channels = 32});
  const GeneralGeometry geometry{.batch = 2,
                                 .in_channels = 32,
                                 .out_channels = 32,
                                 .groups = 8,
                                 .window = make_window(b.shape(x), 3, 1, Padding::kSame)};
  const Value kernel = b.variable({.name = "grouped"}, geometry.kernel_shape());
  const Value y = b.batch_norm(b.apply(GeneralConv{geometry}, {x, kernel}), {.gamma = true});
  return b.apply(Unary{Silu{}}, {b.add(x, y)});
}

// The way up of a U-Net.
Value upward_block(Builder& b, Value x) {
  const ConvGeometry geometry{.batch = 2,
                              .in_channels = 8,
                              .out_channels = 16,
                              .window = make_window(b.shape(x), 2, 2, Padding::kValid)};
  const Value kernel = b.variable({.name = "up"}, geometry.kernel_shape());
  const Value up =
      b.apply(ConvInputGradient{geometry}, {b.conv(x, {.channels = 16, .kernel = 2, .stride = 2}), kernel});
  return b.conv(b.concat({b.apply(Unary{Silu{}}, {b.add_bias(up, "up_bias")}), b.conv(x, {.channels = 8})}),
                {.channels = 3});
}

enum class Sliding : uint8_t { kConv, kDepthwise, kGeneral, kMaxPool, kAveragePool };

WindowAxis random_axis(Sliding kind, int64_t size, int64_t stride, Random& random) {
  WindowAxis axis{.size = size, .stride = stride};
  if (kind == Sliding::kGeneral) {
    axis.dilation = random.below(2) == 0 ? 1 : 1 + random.below(3);
    axis.pad_before = random.below(axis.span() + 2);
    axis.pad_after = random.below(axis.span() + 2);
  } else {
    axis.pad_before = random.below(size);
    axis.pad_after = random.below(kind >= Sliding::kMaxPool ? size : size - axis.pad_before);
  }
  axis.input = std::max<int64_t>(axis.span() - axis.pad_before - axis.pad_after, 1) + random.below(11);
  if (kind >= Sliding::kMaxPool && axis.start(axis.output()) < axis.input && random.below(2) == 0) {
    axis.pad_after =
        axis.start(axis.output()) + size - axis.input;  // one more window, as in ONNX's ceil_mode
  }
  return axis;
}

std::string text_of(const WindowAxis& axis) {
  return formatted("{}+{}+{} by {} stride {} dilation {}", axis.pad_before, axis.input, axis.pad_after,
                   axis.size, axis.stride, axis.dilation);
}

}  // namespace

// The known answers are PyTorch's.
std::vector<Case> window_cases() {
  const Window strided = square({.input = 6, .size = 3, .stride = 2, .pad_before = 1, .pad_after = 1});
  const Window uneven = {{.input = 5, .size = 3, .pad_before = 2},
                         {.input = 7, .size = 2, .stride = 2, .pad_after = 1}};
  const Window dilated = square({.input = 6, .size = 3, .pad_before = 2, .pad_after = 2, .dilation = 2});
  const Window rounded_up = {{.input = 6, .size = 3, .stride = 2, .pad_before = 1, .pad_after = 2},
                             {.input = 5, .size = 2, .stride = 2, .pad_after = 1}};
  const Window known = {{.input = 3, .size = 2, .pad_before = 1, .dilation = 2},
                        {.input = 4, .size = 2, .stride = 2, .pad_after = 1, .dilation = 2}};
  const Window doubling = square({.input = 4, .size = 3, .stride = 2, .pad_before = 1, .pad_after = 1});
  return {forward_or_transposed("grouped_conv", GeneralGeometry{2, 12, 15, 3, strided}),
          forward_or_transposed("dilated_conv", GeneralGeometry{2, 3, 17, 1, dilated}),
          forward_or_transposed("depthwise_with_a_multiplier", GeneralGeometry{2, 5, 10, 5, uneven}),
          forward_or_transposed(
              "widely_padded_conv",
              GeneralGeometry{2, 8, 8, 1, square({.input = 3, .pad_before = 1, .pad_after = 2})}),
          forward_or_transposed("unevenly_padded_conv", ConvGeometry{2, 1, 19, uneven}),
          forward_or_transposed("depthwise_with_unequal_strides", DepthwiseGeometry{2, 19, uneven}),
          forward_or_transposed("transposed_conv", ConvGeometry{2, 5, 19, strided}, true),
          forward_or_transposed("transposed_depthwise", DepthwiseGeometry{2, 19, strided}, true),
          forward_or_transposed("transposed_grouped_conv", GeneralGeometry{2, 6, 4, 2, dilated}, true),
          known_answer("general_conv_of_known_numbers", GeneralConv{{1, 4, 2, 2, known}},
                       {pattern({1, 3, 4, 4}, 5, 11), pattern({2, 2, 2, 2}, 3, 7)},
                       {-0.625F, -0.0625F, 0.0625F, 0.5F, 1.25F, 1.25F, -1.25F, -0.3125F}),
          known_answer("transposed_conv_of_known_numbers", ConvInputGradient{{1, 1, 2, doubling}},
                       {pattern({1, 2, 2, 2}, 5, 11), pattern({3, 3, 1, 2}, 3, 7)},
                       {0, 0.8125F, -0.1875F, -0.4375F, 1.8125F, -1.4375F, -0.1875F, 1.75F, -0.375F, 0.25F,
                        -0.5625F, -0.5625F, -0.75F, 0.3125F, -0.5625F, 0.75F}),
          simple("max_pool_rounded_up", MaxPool{rounded_up}, {{2, 6, 5, 19}}),
          simple("average_pool_rounded_up", AveragePool{rounded_up}, {{2, 6, 5, 19}}),
          layers("grouped_block_training", {2, 4, 3, 5}, true, grouped_block),
          layers("grouped_block_inference", {2, 4, 3, 5}, false, grouped_block),
          layers("upward_block_training", {2, 4, 6, 3}, true, upward_block),
          layers("upward_block_inference", {2, 4, 6, 3}, false, upward_block)};
}

Case random_window_layer(uint64_t seed, int64_t most_channels) {
  Random random(seed);
  constexpr std::array kKinds = {Sliding::kConv,    Sliding::kGeneral, Sliding::kDepthwise,  Sliding::kConv,
                                 Sliding::kGeneral, Sliding::kMaxPool, Sliding::kAveragePool};
  const Sliding kind = kKinds.at(seed % kKinds.size());
  // Half have the square windows that tuned kernels are for.
  const bool usual = random.below(2) == 0;
  const int64_t size = random.below(4) == 0 ? 5 : 3;
  const int64_t stride = 1 + random.below(2);
  const auto axis = [&] {
    const int64_t own_size = 1 + random.below(5);
    const int64_t own_stride = 1 + random.below(3);
    return random_axis(kind, usual ? size : own_size, usual ? stride : own_stride, random);
  };
  const Window window{axis(), axis()};
  const int64_t batch = 1 + random.below(3);
  const int64_t ins = 1 + random.below(most_channels);
  const int64_t outs = 1 + random.below(most_channels);
  const bool transposed = random.below(3) == 0;
  const std::string name =
      formatted("random_window_layer_{} ({}; {})", seed, text_of(window.rows), text_of(window.columns));
  switch (kind) {
    case Sliding::kConv:
      return forward_or_transposed(name, ConvGeometry{batch, ins, outs, window}, transposed);
    case Sliding::kDepthwise:
      return forward_or_transposed(name, DepthwiseGeometry{batch, ins, window}, transposed);
    case Sliding::kMaxPool:
      return simple(name, MaxPool{window}, {window.input_shape(batch, ins)});
    case Sliding::kAveragePool:
      return simple(name, AveragePool{window}, {window.input_shape(batch, ins)});
    case Sliding::kGeneral:
      break;
  }
  const int64_t width = random.below(2) == 0 ? int64_t{1} << random.below(6) : 1 + random.below(32);
  const int64_t groups = 1 + random.below(divide_up(2 * most_channels, width));
  const int64_t group_outs = std::array{width, width, 2 * width, 1 + outs % 9}.at(random.below(4));
  return forward_or_transposed(
      name, GeneralGeometry{batch, groups * width, groups * group_outs, groups, window}, transposed);
}

}  // namespace cnnbench::engines
