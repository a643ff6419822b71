// The networks of the stand-alone scripts that came before tf_cnn_benchmarks.

#include <algorithm>
#include <array>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

// convnet-benchmarks' networks differ only in these.
struct Convnet {
  int64_t image_side;
  std::array<int64_t, 5> channels;
  Padding second_padding;
  int64_t pool;
  std::array<int64_t, 2> features;
};

Model convnet(const char* name, const Convnet& net) {
  constexpr double kDeviation = 0.1;
  constexpr int64_t kClasses = 1000;
  const auto logits = [=](Builder& b, Value x) {
    const PoolOptions pool{.kernel = net.pool, .stride = 2};
    const auto conv = [&](size_t layer, ConvOptions options) {
      options.channels = net.channels.at(layer);
      options.initial_deviation = kDeviation;
      return b.relu(b.conv_bias(x, options));
    };
    x = b.max_pool(conv(0, {.kernel = 11, .stride = 4, .padding = Padding::kValid}), pool);
    x = b.max_pool(conv(1, {.kernel = 5, .padding = net.second_padding}), pool);
    for (const size_t layer : {2, 3, 4}) {
      x = conv(layer, {.kernel = 3});
    }
    x = b.flatten(b.max_pool(x, pool));
    for (const int64_t features : {net.features[0], net.features[1], kClasses}) {  // the last has a ReLU too
      x = b.dense_relu(x, {.features = features, .initial_deviation = kDeviation});
    }
    return x;
  };
  return {.name = name,
          .classes = kClasses,
          .image_side = net.image_side,
          .default_batch_size = 128,
          .features = logits,
          .features_are_logits = true};
}

constexpr int64_t kSmallResnetClasses = 500;
constexpr NormOptions kNorm{.decay = 0.9F, .gamma = true};

Value small_block(Builder& b, Value x, int64_t channels, int64_t stride) {
  const ConvOptions first{.channels = channels, .kernel = 3, .stride = stride};
  const Value shortcut = stride > 1 ? b.conv(x, first) : x;
  const Value y = b.relu(b.conv_norm(x, first, kNorm));
  return b.relu(b.add(shortcut, b.conv_norm(y, {.channels = channels, .kernel = 3}, kNorm)));
}

Value small_resnet(Builder& b, Value images) {
  Value x = small_block(b, b.relu(b.conv_norm(images, {.channels = 16, .kernel = 3}, kNorm)), 16, 1);
  for (const int64_t channels : {32, 64, 128}) {
    x = small_block(b, small_block(b, x, channels, 2), channels, 1);
  }
  return b.batch_norm(b.dense(b.spatial_mean(x), {.features = kSmallResnetClasses}), kNorm);
}

Model small_resnet_model(const char* dataset) {
  return {.name = "small_resnet",
          .dataset = dataset,
          .classes = kSmallResnetClasses,
          .image_side = 32,
          .default_batch_size = 128,
          .features = small_resnet,
          .features_are_logits = true,
          .default_rate = [](const RateContext& context) {
            return staircase_rate(0.002, 0.955, std::max<int64_t>(1'200'000 / context.global_batch, 1), 0);
          }};
}

}  // namespace

std::vector<Model> script_models() {
  return {convnet("convnet_alexnet", {227, {64, 192, 384, 256, 256}, Padding::kSame, 3, {4096, 4096}}),
          convnet("convnet_overfeat", {231, {96, 256, 512, 1024, 1024}, Padding::kValid, 2, {3072, 4096}}),
          convnet("convnet_small_overfeat", {231, {64, 192, 384, 256, 256}, Padding::kValid, 3, {768, 1024}}),
          small_resnet_model("imagenet"), small_resnet_model("cifar10")};
}

}  // namespace cnnbench::models
