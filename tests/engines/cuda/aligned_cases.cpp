#include "engines/cuda/aligned_cases.h"

#include <functional>
#include <string>

#include "base/random.h"
#include "base/text.h"
#include "graph/builder.h"

namespace cnnbench::engines::cuda {
namespace {

Case network(const std::string& name, const Shape& images, bool training,
             const std::function<Value(Builder&, Value)>& build) {
  return {.name = name,
          .build =
              [=](Graph& graph) {
                Builder builder(graph, {.training = training, .data_format = DataFormat::kNchw});
                return build(builder, graph.add_input({images}));
              },
          .differentiable = training};
}

Value bottleneck(Builder& b, Value x, int64_t stride) {
  const auto layer = [&](Value input, int64_t channels, int64_t kernel, int64_t step) {
    return b.conv_norm(input,
                       {.channels = channels, .kernel = kernel, .stride = step, .padding = Padding::kFixed},
                       {.gamma = true});
  };
  const int64_t channels = b.shape(x).channels();
  const Value shortcut = stride == 1 ? x : layer(x, channels, 1, stride);
  const Value inner = b.relu(layer(b.relu(layer(x, 8, 1, 1)), 8, 3, stride));
  return b.relu(b.add(shortcut, layer(inner, channels, 1, 1)));
}

Value small_resnet(Builder& b, Value images) {
  Value x =
      b.relu(b.conv_norm(images, {.channels = 16, .kernel = 7, .stride = 2, .padding = Padding::kFixed}, {}));
  x = b.max_pool(x, {.kernel = 3, .stride = 2, .padding = Padding::kSame});
  x = bottleneck(b, bottleneck(b, x, 1), 2);
  return b.dense_linear(b.spatial_mean(x), {.features = 11});
}

Value dense_layers(Builder& b, Value images) {
  const Value x =
      b.conv_bias(images, {.channels = 40, .kernel = 11, .stride = 4, .padding = Padding::kValid});
  return b.dense_linear(b.dropout(b.dense_linear(b.flatten(x), {.features = 72}), 0.5F), {.features = 16});
}

// Several tiles of channels, and more rows than one turn of the blocks covers.
Value large_images(Builder& b, Value x) {
  x = b.depthwise_conv(b.batch_norm(b.add_bias(x, "bias"), {.gamma = true}), {.kernel = 3, .stride = 2});
  return b.average_pool(x, {.kernel = 3, .stride = 1, .padding = Padding::kSame});
}

enum class Shortcut : uint8_t { kNone, kPlain, kNormalized };

// Its input lies near 0 or near 40, so no rounding tips its ReLU, and the gradients can be held tightly.
Value steady_norm(Graph& graph, Shortcut shortcut) {
  const Shape shape{4, 7, 6, 24};
  const Value noise = graph.add_input({shape});
  const Value seed = graph.add_input(Dropout::seed_type());
  const Value levels =
      graph.add(Dropout{.keep = 0.5F}, {graph.add(Fill{.shape = shape, .value = 20}, {}), seed});
  const Value gamma = graph.add_variable({.name = "gamma", .initializer = {.mean = 20}}, {24});
  const Value beta = graph.add_variable({.name = "beta"}, {24});
  Value addend = shortcut == Shortcut::kNone ? Value() : graph.add_input({shape});
  if (shortcut == Shortcut::kNormalized) {
    addend = graph.add(BatchNorm{1e-5F}, {addend, graph.add_variable({.name = "shortcut_gamma"}, {24}),
                                          graph.add_variable({.name = "shortcut_beta"}, {24})});
  }
  const Value y = graph.add(BatchNorm{1e-5F}, {graph.add(Add{}, {levels, noise}), gamma, beta});
  if (shortcut == Shortcut::kNone) {
    return graph.add(Relu{}, {y});
  }
  return graph.add(Relu{}, {graph.add(Add{}, {y, addend})});
}

Case steady_case(const std::string& name, Shortcut shortcut) {
  return {.name = name, .build = [shortcut](Graph& graph) { return steady_norm(graph, shortcut); }};
}

Value next_layer(Builder& b, Value x, Value earlier, Random& random) {
  switch (random.below(11)) {
    case 0:
      return b.conv(x, {.channels = 16, .kernel = 1 + random.below(4)});
    case 1:
      return b.batch_norm(x, {.gamma = true});
    case 2:
      return b.add(x, earlier);
    case 3:
      return b.relu(b.add(earlier, b.conv_norm(x, {.channels = 16}, {.gamma = true})));
    case 4:  // no ReLU after this norm: a channel's zeros would tip all at once
      return b.conv(b.batch_norm(b.concat({earlier, b.relu6(b.add_bias(x, formatted("b{}", x.id)))})),
                    {.channels = 16});
    case 5:
      return b.depthwise_conv(x, {.kernel = 3});
    case 6:
      return b.average_pool(x, {.kernel = 3, .stride = 1, .padding = Padding::kSame});
    case 7:
      return b.max_pool(x, {.kernel = 2, .stride = 1, .padding = Padding::kSame});
    case 8:
      return b.dropout(x, {.keep = 0.8F, .whole_examples = random.below(4) == 0});
    case 9:
      return b.add(b.conv(x, {.channels = 16, .kernel = 1 + 2 * random.below(2)}), earlier);
    default:
      return b.relu(b.conv_norm(x, {.channels = 16, .kernel = 3}, {}));
  }
}

}  // namespace

Case linear_residuals() {
  return network("linear_residuals", {8, 14, 14, 32}, true, [](Builder& b, Value x) {
    for (const int64_t kernel : {1, 3, 1}) {
      x = b.add(x, b.conv(x, {.channels = 32, .kernel = kernel}));
    }
    return x;
  });
}

std::vector<Case> aligned_cases() {
  const auto strided = [](Builder& b, Value x) {
    return b.add(b.conv(x, {.channels = 8, .kernel = 3, .stride = 2}), b.odd_pixels(x));
  };
  return {network("resnet_training", {4, 27, 26, 3}, true, small_resnet),
          network("resnet_inference", {2, 27, 26, 3}, false, small_resnet),
          network("dense_layers", {8, 19, 24, 3}, true, dense_layers),
          network("uneven_padding", {2, 8, 7, 8}, true, strided),
          network("wide_images", {2, 9, 8, 528}, true, large_images),
          network("tall_images", {3, 50, 47, 24}, true, large_images),
          steady_case("steady_norm_relu", Shortcut::kNone),
          steady_case("steady_norm_add_relu", Shortcut::kPlain),
          steady_case("steady_two_norms_relu", Shortcut::kNormalized)};
}

Case aligned_network(uint64_t seed, bool training) {
  return network(formatted("aligned_network_{}", seed), {3, 5, 4, 16}, training,
                 [seed](Builder& b, Value images) {
                   Random random(seed);
                   std::vector<Value> values = {images};
                   for (int layer = 0; layer < 7; ++layer) {
                     const Value earlier = values[random.below(std::ssize(values))];
                     values.push_back(next_layer(b, values.back(), earlier, random));
                   }
                   return values.back();
                 });
}

}  // namespace cnnbench::engines::cuda
