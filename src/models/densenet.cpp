// Huang et al. 2016, "Densely Connected Convolutional Networks".

#include <array>
#include <cmath>
#include <string>

#include "base/text.h"
#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr NormOptions kNorm{.decay = 0.9F, .epsilon = 1e-5F, .gamma = true};
constexpr PoolOptions kHalve{.kernel = 2, .stride = 2};

Value activate(Builder& b, Value x) { return b.relu(b.batch_norm(x, kNorm)); }

Value preactivated_conv(Builder& b, Value x, int64_t channels, int64_t kernel) {
  const double deviation = std::sqrt(2 / static_cast<double>(kernel * kernel * channels));
  return b.conv(activate(b, x), {.channels = channels, .kernel = kernel, .initial_deviation = deviation});
}

// The paper's section 3, for 32x32 images.
Value paper_densenet(Builder& b, Value images, int layers_per_block, int64_t growth) {
  Value x = b.conv(images, {.channels = 16, .kernel = 3});
  for (int block = 0; block < 3; ++block) {
    if (block > 0) {
      x = b.average_pool(preactivated_conv(b, x, b.shape(x).channels(), 1), kHalve);
    }
    for (int layer = 0; layer < layers_per_block; ++layer) {
      x = b.concat({x, preactivated_conv(b, x, growth, 3)});
    }
  }
  return b.spatial_mean(activate(b, x));
}

// The same as tf_cnn_benchmarks has it: with biases, and with transitions that end in a ReLU and keep only
// twice the growth in channels.
Value narrow_densenet(Builder& b, Value images, int layers_per_block, int64_t growth) {
  const auto unit = [&](Value x, int64_t channels, int64_t kernel) {
    const double deviation = std::sqrt(2.0 / 9 / static_cast<double>(channels));
    return b.conv_bias(activate(b, x),
                       {.channels = channels, .kernel = kernel, .initial_deviation = deviation});
  };
  Value x = b.conv_bias(images, {.channels = 16, .kernel = 3});
  for (int block = 0; block < 3; ++block) {
    if (block > 0) {
      x = b.average_pool(b.relu(unit(x, 2 * growth, 1)), kHalve);
    }
    for (int layer = 0; layer < layers_per_block; ++layer) {
      x = b.concat({x, unit(x, growth, 3)});
    }
  }
  return b.spatial_mean(activate(b, x));
}

// The paper's Table 1: DenseNet-BC.
Model imagenet_densenet(const char* name, std::array<int, 4> layers_per_block) {
  constexpr int64_t kGrowth = 32;
  const auto features = [=](Builder& b, Value images) {
    Value x = b.conv_norm(
        images, {.channels = 2 * kGrowth, .kernel = 7, .stride = 2, .padding = Padding::kFixed}, kNorm);
    x = b.max_pool(b.relu(x), {.kernel = 3, .stride = 2, .padding = Padding::kFixed});
    for (size_t block = 0; block < layers_per_block.size(); ++block) {
      if (block > 0) {
        x = b.average_pool(preactivated_conv(b, x, b.shape(x).channels() / 2, 1), kHalve);
      }
      for (int layer = 0; layer < layers_per_block.at(block); ++layer) {
        x = b.concat({x, preactivated_conv(b, preactivated_conv(b, x, 4 * kGrowth, 1), kGrowth, 3)});
      }
    }
    return b.spatial_mean(activate(b, x));
  };
  return {.name = name,
          .image_side = 224,
          .features = features,
          .default_rate = rate_by_whole_epochs(0.1, {{30, 0.01}, {60, 0.001}})};
}

Model cifar_densenet(int depth, int64_t growth, bool as_in_paper) {
  const auto network = as_in_paper ? paper_densenet : narrow_densenet;
  return {.name = formatted("densenet{}_k{}{}", depth, growth, as_in_paper ? "_paper" : ""),
          .dataset = "cifar10",
          .image_side = 32,
          .default_batch_size = 64,
          .features = [=](Builder& b, Value x) { return network(b, x, (depth - 4) / 3, growth); },
          .default_rate = rate_by_whole_epochs(0.1, {{150, 0.01}, {225, 0.001}, {300, 0.0001}})};
}

}  // namespace

std::vector<Model> densenet_models() {
  std::vector<Model> models = {imagenet_densenet("densenet121", {6, 12, 24, 16}),
                               imagenet_densenet("densenet169", {6, 12, 32, 32}),
                               imagenet_densenet("densenet201", {6, 12, 48, 32})};
  for (const bool as_in_paper : {false, true}) {
    models.insert(models.end(), {cifar_densenet(40, 12, as_in_paper), cifar_densenet(100, 12, as_in_paper),
                                 cifar_densenet(100, 24, as_in_paper)});
  }
  return models;
}

}  // namespace cnnbench::models
