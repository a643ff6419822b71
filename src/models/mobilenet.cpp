// Sandler et al. 2018, "MobileNetV2: Inverted Residuals and Linear Bottlenecks", Table 2, with the variable
// names of TF-Slim.

#include <string>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr double kDeviation = 0.09;
constexpr int64_t kClasses = 1001;
constexpr NormOptions kNorm{.decay = 0.997F, .gamma = true, .decays = true, .name = "BatchNorm"};

struct Stage {
  int64_t expansion;
  int64_t channels;
  int blocks;
  int64_t first_stride;
};

constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                             {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};

Value conv_norm(Builder& b, const char* name, Value x, ConvOptions options) {
  const auto scope = b.named_scope(name);
  options.initial_deviation = kDeviation;
  options.name = "weights";
  return b.conv_norm(x, options, kNorm);
}

Value depthwise_norm(Builder& b, Value x, int64_t stride) {
  const auto scope = b.named_scope("depthwise");
  x = b.depthwise_conv(
      x, {.kernel = 3, .stride = stride, .initial_deviation = kDeviation, .name = "depthwise_weights"});
  return b.batch_norm(x, kNorm);
}

Value inverted_residual(Builder& b, Value x, const Stage& stage, int64_t stride) {
  Value y = x;
  if (stage.expansion > 1) {
    y = b.relu6(conv_norm(b, "expand", x, {.channels = stage.expansion * b.shape(x).channels()}));
  }
  y = conv_norm(b, "project", b.relu6(depthwise_norm(b, y, stride)), {.channels = stage.channels});
  return b.shape(y) == b.shape(x) ? b.add(x, y) : y;
}

Value mobilenet(Builder& b, Value images) {
  const auto network = b.named_scope("MobilenetV2");
  Value x = b.relu6(conv_norm(b, "Conv", images, {.channels = 32, .kernel = 3, .stride = 2}));
  int number = 0;
  for (const Stage& stage : kStages) {
    for (int block = 0; block < stage.blocks; ++block) {
      const auto scope = b.named_scope(numbered_name("expanded_conv", number++));
      x = inverted_residual(b, x, stage, block == 0 ? stage.first_stride : 1);
    }
  }
  x = b.relu6(conv_norm(b, "Conv_1", x, {.channels = 1280}));
  x = b.dropout(b.average_pool(x, {.kernel = b.shape(x)[1], .stride = 1}), 0.8F);
  const auto scope = b.named_scope("Logits/Conv2d_1c_1x1");
  return b.flatten(
      b.conv_bias(x, {.channels = kClasses, .initial_deviation = kDeviation, .name = "weights"}));
}

}  // namespace

std::vector<Model> mobilenet_models() {
  // tf_cnn_benchmarks takes the paper's logits for features, and adds a dense layer of its own.
  return {{.name = "mobilenet", .image_side = 224, .features = mobilenet},
          {.name = "mobilenet_v2", .image_side = 224, .features = mobilenet, .features_are_logits = true}};
}

}  // namespace cnnbench::models
