#include <array>

#include "base/text.h"
#include "graph/builder.h"
#include "models/file/network.h"

namespace cnnbench::models {
namespace {

constexpr int64_t kMostChannels = 1 << 20;
constexpr int64_t kLargestKernel = 256;

Padding padding_of(const Arguments& arguments) {
  constexpr std::array kPaddings = {Padding::kSame, Padding::kValid, Padding::kFixed};
  return kPaddings.at(arguments.choice("padding", {"same", "valid", "fixed"}));
}

void limit_weights(const Arguments& arguments, int64_t inputs, int64_t outputs) {
  const double weights = static_cast<double>(inputs) * static_cast<double>(outputs);
  if (weights > kMostValues) {
    arguments.refuse(
        formatted("it would have {:.0f} weights, and a layer may have {:.0f}. Make it or its input smaller.",
                  weights, kMostValues));
  }
}

ConvOptions conv_options(const Arguments& arguments, int64_t inputs, int64_t channels) {
  const auto [height, width] = arguments.sides("kernel", kLargestKernel);
  limit_weights(arguments, height * width * inputs, channels);
  return {.channels = channels,
          .kernel = height,
          .kernel_width = width,
          .stride = arguments.whole("stride", 1, kLargestKernel),
          .padding = padding_of(arguments)};
}

Value conv(Builder& b, Value x, const Arguments& arguments) {
  const ConvOptions options =
      conv_options(arguments, b.shape(x).channels(), arguments.whole("channels", 1, kMostChannels));
  return arguments.boolean("bias") ? b.conv_bias(x, options) : b.conv(x, options);
}

Value depthwise_conv(Builder& b, Value x, const Arguments& arguments) {
  return b.depthwise_conv(x, conv_options(arguments, 1, b.shape(x).channels()));
}

Value flatten(Builder& b, Value x, const Arguments& /*arguments*/) {
  return b.shape(x).rank() == 4 ? b.flatten(x) : x;
}

Value dense(Builder& b, Value x, const Arguments& arguments) {
  x = flatten(b, x, arguments);
  const DenseOptions options{.features = arguments.whole("features", 1, kMostChannels)};
  limit_weights(arguments, b.shape(x).channels(), options.features);
  return arguments.boolean("bias") ? b.dense_linear(x, options) : b.dense(x, options);
}

Value batch_norm(Builder& b, Value x, const Arguments& arguments) {
  return b.batch_norm(x, {.decay = arguments.real("decay", 0, 1),
                          .epsilon = arguments.real("epsilon", 1e-12F, 1),
                          .gamma = arguments.boolean("scale")});
}

Value layer_norm(Builder& b, Value x, const Arguments& arguments) {
  const Builder::Scope scope(b, "layernorm");
  const Shape channels{b.shape(x).channels()};
  const Value gamma =
      b.variable({.name = "gamma", .part = Variable::Part::kNorm, .initializer = {.mean = 1}}, channels);
  const Value beta = b.variable({.name = "beta", .part = Variable::Part::kNorm}, channels);
  return b.apply(LayerNorm{.epsilon = arguments.real("epsilon", 1e-12F, 1)}, {x, gamma, beta});
}

Value local_response_norm(Builder& b, Value x, const Arguments& arguments) {
  return b.local_response_norm(
      x, {.radius = arguments.whole("radius", 0, 16), .alpha = arguments.real("alpha", 0, 1)});
}

PoolOptions pool_options(const Arguments& arguments) {
  const auto [height, width] = arguments.sides("kernel", kLargestKernel);
  if (height != width) {
    arguments.refuse("its kernel must be square.");
  }
  const auto [down, across] = arguments.sides("stride", kLargestKernel);  // by default, the kernel's text
  if (down != across) {
    arguments.refuse("its stride must be the same both ways.");
  }
  return {.kernel = height, .stride = down, .padding = padding_of(arguments)};
}

template <bool kWholeExamples>
Value dropout(Builder& b, Value x, const Arguments& arguments) {
  return b.dropout(x, {.keep = arguments.real("keep", 0.001F, 1), .whole_examples = kWholeExamples});
}

constexpr std::string_view kPoolSignature = "kernel stride=kernel padding=valid";

constexpr LayerKind kLayerKinds[] = {
    {.word = "conv",
     .signature = "channels kernel stride=1 padding=same bias=true",
     .add = conv,
     .needs_images = true},
    {.word = "depthwise_conv",
     .signature = "kernel stride=1 padding=same",
     .add = depthwise_conv,
     .needs_images = true},
    {.word = "dense", .signature = "features bias=true", .add = dense},
    {.word = "batch_norm",
     .signature = "decay=0.9 epsilon=1e-5 scale=true",
     .add = batch_norm,
     .needs_names = true},
    {.word = "layer_norm",
     .signature = "epsilon=1e-5",
     .add = layer_norm,
     .needs_names = true,
     .yields_to_blocks = true},
    {.word = "local_response_norm",
     .signature = "radius=2 alpha=1e-4",
     .add = local_response_norm,
     .needs_images = true,
     .needs_names = true},
    {.word = "relu", .add = [](Builder& b, Value x, const Arguments&) { return b.relu(x); }},
    {.word = "relu6", .add = [](Builder& b, Value x, const Arguments&) { return b.relu6(x); }},
    {.word = "silu",
     .add = [](Builder& b, Value x, const Arguments&) { return b.apply(Unary{Silu{}}, {x}); },
     .yields_to_blocks = true},
    {.word = "max_pool",
     .signature = kPoolSignature,
     .add = [](Builder& b, Value x, const Arguments& given) { return b.max_pool(x, pool_options(given)); },
     .needs_images = true},
    {.word = "average_pool",
     .signature = kPoolSignature,
     .add = [](Builder& b, Value x,
               const Arguments& given) { return b.average_pool(x, pool_options(given)); },
     .needs_images = true},
    {.word = "spatial_mean",
     .add = [](Builder& b, Value x, const Arguments&) { return b.spatial_mean(x); },
     .needs_images = true},
    {.word = "flatten", .add = flatten},
    {.word = "dropout", .signature = "keep", .add = dropout<false>, .needs_names = true},
    {.word = "drop_path", .signature = "keep", .add = dropout<true>, .needs_names = true},
};

}  // namespace

std::span<const LayerKind> layer_kinds() { return kLayerKinds; }

}  // namespace cnnbench::models
