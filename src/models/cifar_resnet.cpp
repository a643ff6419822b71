// He et al. 2015, section 4.2, and with "_v2", He et al. 2016.

#include <string>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr NormOptions kNorm{.decay = 0.9F, .epsilon = 1e-5F, .gamma = true};

// The paper's option A, which has no weights: every other pixel, between channels of zeros.
Value shortcut(Builder& b, Value x, int64_t channels, int64_t stride) {
  const int64_t missing = channels - b.shape(x).channels();
  if (missing == 0) {
    return x;
  }
  x = b.average_pool(x, {.kernel = 1, .stride = stride});
  const Value zeros = b.zeros(b.shape(x).with_channels(missing / 2));
  return b.concat({zeros, x, zeros});
}

Value block(Builder& b, Value x, int64_t channels, int64_t stride, bool preactivated) {
  const ConvOptions second{.channels = channels, .kernel = 3};
  const Value bypass = shortcut(b, x, channels, stride);
  Value y = preactivated ? b.relu(b.batch_norm(x)) : x;
  y = b.relu(b.conv_norm(y, {.channels = channels, .kernel = 3, .stride = stride}, kNorm));
  return preactivated ? b.add(bypass, b.conv(y, second))
                      : b.relu(b.add(bypass, b.conv_norm(y, second, kNorm)));
}

Value cifar_resnet(Builder& b, Value images, int blocks_per_stage, bool preactivated) {
  Value x = b.conv_norm(images, {.channels = 16, .kernel = 3}, kNorm);
  if (preactivated) {  // unlike the paper's, the v1 of tf_cnn_benchmarks has no ReLU here
    x = b.relu(x);
  }
  for (const int64_t channels : {16, 32, 64}) {
    for (int index = 0; index < blocks_per_stage; ++index) {
      x = block(b, x, channels, channels > 16 && index == 0 ? 2 : 1, preactivated);
    }
  }
  return b.spatial_mean(preactivated ? b.relu(b.batch_norm(x)) : x);
}

}  // namespace

std::vector<Model> cifar_resnet_models() {
  std::vector<Model> models;
  for (const int blocks : {3, 5, 7, 9, 18}) {
    for (const bool preactivated : {false, true}) {
      models.push_back(
          {.name = "resnet" + std::to_string(6 * blocks + 2) + (preactivated ? "_v2" : ""),
           .dataset = "cifar10",
           .image_side = 32,
           .default_batch_size = 128,
           .features = [=](Builder& b, Value x) { return cifar_resnet(b, x, blocks, preactivated); },
           .default_rate = rate_by_whole_epochs(0.1, {{82, 0.01}, {123, 0.001}, {300, 0.0002}})});
    }
  }
  return models;
}

}  // namespace cnnbench::models
