// The ResNets of TensorFlow's model garden, with its variable names. They differ from those of resnet.cpp in
// that every stage starts with a projection, and that a bottleneck always strides its 3x3 convolution.

#include <array>
#include <cmath>
#include <string>

#include "base/text.h"
#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr int64_t kClasses = 1001;

struct Depth {
  int layers;
  std::array<int, 4> blocks;

  bool has_bottlenecks() const { return layers >= 50; }
};

constexpr Depth kDepths[] = {{18, {2, 2, 2, 2}},   {34, {3, 4, 6, 3}},   {50, {3, 4, 6, 3}},
                             {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}, {200, {3, 24, 36, 3}}};

class OfficialResnet {
 public:
  OfficialResnet(Builder& builder, const Depth& depth, bool preactivated)
      : b_(builder), depth_(depth), preactivated_(preactivated) {}

  Value logits(Value images) {
    const auto scope = b_.named_scope("resnet_model");
    Value x = conv(images, 64, 7, 2);
    x = b_.max_pool(preactivated_ ? x : activate(x), {.kernel = 3, .stride = 2, .padding = Padding::kSame});
    for (int stage = 0; stage < 4; ++stage) {
      for (int index = 0; index < depth_.blocks.at(stage); ++index) {
        x = block(x, int64_t{64} << stage, stage > 0 && index == 0 ? 2 : 1, /*projects=*/index == 0);
      }
    }
    x = b_.spatial_mean(preactivated_ ? activate(x) : x);
    const double deviation = glorot_deviation(b_.shape(x).channels(), kClasses);
    x = b_.dense(x, {.features = kClasses, .initial_deviation = deviation, .name = "dense/kernel"});
    return b_.add_bias(x, "dense/bias");
  }

 private:
  Value block(Value x, int64_t width, int64_t stride, bool projects) {
    const int64_t channels = depth_.has_bottlenecks() ? 4 * width : width;
    Value y = preactivated_ ? activate(x) : x;
    if (projects) {
      x = conv(y, channels, 1, stride);
      x = preactivated_ ? x : norm(x);
    }
    if (depth_.has_bottlenecks()) {
      y = activate(conv(y, width, 1, 1));
    }
    y = activate(conv(y, width, 3, stride));
    y = conv(y, channels, depth_.has_bottlenecks() ? 1 : 3, 1);
    return preactivated_ ? b_.add(x, y) : b_.relu(b_.add(x, norm(y)));
  }

  Value conv(Value x, int64_t channels, int64_t kernel, int64_t stride) {
    const std::string name = numbered_name("conv2d", convolutions_++) + "/kernel";
    return b_.conv(
        x,
        {.channels = channels, .kernel = kernel, .stride = stride, .padding = Padding::kFixed, .name = name});
  }

  Value norm(Value x) {
    const std::string name = numbered_name("batch_normalization", norms_++);
    return b_.batch_norm(x, {.decay = 0.997F, .epsilon = 1e-5F, .gamma = true, .decays = true, .name = name});
  }

  Value activate(Value x) { return b_.relu(norm(x)); }

  Builder& b_;
  Depth depth_;
  bool preactivated_;
  int convolutions_ = 0;
  int norms_ = 0;
};

}  // namespace

std::vector<Model> official_resnet_models() {
  std::vector<Model> models;
  for (const Depth& depth : kDepths) {
    for (const bool v2 : {false, true}) {
      models.push_back(
          {.name = formatted("official_resnet{}{}", depth.layers, v2 ? "_v2" : ""),
           .printed_name = formatted("official_resnet_{}_v{}", depth.layers, v2 ? 2 : 1),
           .image_side = 224,
           .default_batch_size = depth.layers == 50 ? 128 : 32,
           .features = [depth, v2](Builder& b, Value x) { return OfficialResnet(b, depth, v2).logits(x); },
           .features_are_logits = true,
           .default_rate =
               [](const RateContext& context) {
                 return resnet_staircase(0.1 * static_cast<double>(context.global_batch) / 256, context);
               }});
    }
  }
  return models;
}

}  // namespace cnnbench::models
