#include "models/modern_layers.h"

#include <cmath>
#include <utility>

namespace cnnbench::models::modern {
namespace {

// For a normal distribution that is cut at two deviations, and then has the variance gain / fan_in.
double fan_in_deviation(double gain, int64_t fan_in) {
  return std::sqrt(gain) * glorot_deviation(fan_in, fan_in);
}

Value kernel_variable(Builder& b, const Shape& shape, double deviation) {
  return b.variable(
      {.name = "kernel", .decays = true, .initializer = {.deviation = static_cast<float>(deviation)}}, shape);
}

Value convolve(Builder& b, Value x, const Filter& filter) {
  const Shape images = b.shape(x);
  const GeneralGeometry geometry{.batch = images[0],
                                 .in_channels = images[3],
                                 .out_channels = filter.channels,
                                 .groups = filter.groups,
                                 .window = make_window(images, filter.kernel, filter.stride, filter.padding)};
  const Op op = simplest_conv(geometry);
  const auto* depthwise = std::get_if<DepthwiseConv>(&op);
  const Shape kernel = depthwise != nullptr ? depthwise->geometry.kernel_shape() : geometry.kernel_shape();
  const double deviation =
      filter.deviation.value_or(fan_in_deviation(filter.gain, geometry.kernel_shape().rows()));
  return b.apply(op, {x, kernel_variable(b, kernel, deviation)});
}

}  // namespace

Value conv_bias(Builder& b, std::string_view name, Value x, const Filter& filter) {
  const auto scope = b.named_scope(name);
  return b.add_bias(convolve(b, x, filter), "bias");
}

Value conv_norm(Builder& b, std::string_view name, Value x, const Filter& filter, const NormOptions& norm) {
  const auto scope = b.named_scope(name);
  return b.batch_norm(convolve(b, x, filter), norm);
}

Value transposed_conv(Builder& b, std::string_view name, Value x, int64_t channels, int64_t factor) {
  const auto scope = b.named_scope(name);
  const Shape small = b.shape(x);
  const Shape large{small[0], small[1] * factor, small[2] * factor, channels};
  // That of the convolution from the output back to the input.
  const GeneralGeometry geometry{.batch = small[0],
                                 .in_channels = channels,
                                 .out_channels = small[3],
                                 .window = make_window(large, factor, factor, Padding::kValid)};
  const Value kernel = kernel_variable(b, geometry.kernel_shape(), fan_in_deviation(1, small[3]));
  return b.add_bias(b.apply(simplest_conv(geometry, /*transposed=*/true), {x, kernel}), "bias");
}

Value dense(Builder& b, std::string_view name, Value x, int64_t features) {
  const auto scope = b.named_scope(name);
  return b.add_bias(b.dense(x, {.features = features, .name = "kernel"}), "bias");
}

Value layer_norm(Builder& b, std::string_view name, Value x) {
  const auto scope = b.named_scope(name);
  const Shape channels{b.shape(x).channels()};
  const Value gamma =
      b.variable({.name = "gamma", .part = Variable::Part::kNorm, .initializer = {.mean = 1}}, channels);
  const Value beta = b.variable({.name = "beta", .part = Variable::Part::kNorm}, channels);
  return b.apply(LayerNorm{.epsilon = 1e-6F}, {x, gamma, beta});
}

Value multiply(Builder& b, Value x, Value factor) {
  return b.apply(Binary{Arithmetic::kMultiply}, {x, factor});
}

Value add_with_stochastic_depth(Builder& b, Value x, Value branch, double dropped) {
  const Dropout drop{.keep = static_cast<float>(1 - dropped), .whole_examples = true};
  return b.add(x, dropped > 0 ? b.dropout(branch, drop) : branch);
}

Model classifier(std::string name, decltype(Model::features) logits, RateRule rate) {
  return {.name = std::move(name),
          .classes = kClasses,
          .image_side = 224,
          .features = std::move(logits),
          .features_are_logits = true,
          .default_rate = std::move(rate),
          .follows_torchvision = true};
}

}  // namespace cnnbench::models::modern
