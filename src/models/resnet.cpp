// He et al., "Deep Residual Learning for Image Recognition" (v1) and "Identity Mappings in Deep Residual
// Networks" (v2).

#include <array>
#include <string>
#include <utility>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

enum class Version : uint8_t { kV1, kV1Point5, kV2 };
using BlockCounts = std::array<int, 4>;

constexpr NormOptions kNorm{.decay = 0.9F, .epsilon = 1e-5F, .gamma = true};
constexpr int64_t kExpansion = 4;

Value conv_norm_relu(Builder& b, Value x, int64_t channels, int64_t kernel, int64_t stride) {
  return b.relu(b.conv_norm(
      x, {.channels = channels, .kernel = kernel, .stride = stride, .padding = Padding::kFixed}, kNorm));
}

// The paper strides the first 1x1 convolution; v1.5 strides the 3x3.
Value bottleneck(Builder& b, Value x, int64_t width, int64_t stride, Version version) {
  const bool v1 = version == Version::kV1;
  const Builder::Scope scope(b, v1 ? "resnet_v1" : "resnet_v1.5");
  const int64_t channels = kExpansion * width;
  Value shortcut = x;
  if (b.shape(x).channels() != channels) {
    shortcut = b.conv_norm(x, {.channels = channels, .stride = stride}, kNorm);
  }
  Value y = conv_norm_relu(b, x, width, 1, v1 ? stride : 1);
  y = conv_norm_relu(b, y, width, 3, v1 ? 1 : stride);
  y = b.conv_norm(y, {.channels = channels}, kNorm);
  return b.relu(b.add(shortcut, y));
}

// As in tf_cnn_benchmarks, the leading norm is named outside the block and has the default settings.
Value preactivated_bottleneck(Builder& b, Value x, int64_t width, int64_t stride) {
  const Value activated = b.relu(b.batch_norm(x));
  const Builder::Scope scope(b, "resnet_v2");
  const int64_t channels = kExpansion * width;
  Value shortcut = x;
  if (b.shape(x).channels() != channels) {
    shortcut = b.conv(activated, {.channels = channels, .stride = stride});
  }
  Value y = conv_norm_relu(b, activated, width, 1, stride);
  y = conv_norm_relu(b, y, width, 3, 1);
  return b.add(shortcut, b.conv(y, {.channels = channels}));
}

Value resnet(Builder& b, Value images, const BlockCounts& blocks, Version version) {
  Value x = conv_norm_relu(b, images, 64, 7, 2);
  x = b.max_pool(x, {.kernel = 3, .stride = 2, .padding = Padding::kSame});
  for (size_t stage = 0; stage < blocks.size(); ++stage) {
    const int64_t width = int64_t{64} << stage;
    for (int block = 0; block < blocks[stage]; ++block) {
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      x = version == Version::kV2 ? preactivated_bottleneck(b, x, width, stride)
                                  : bottleneck(b, x, width, stride, version);
    }
  }
  if (version == Version::kV2) {
    x = b.relu(b.batch_norm(x));
  }
  return b.spatial_mean(x);
}

// In proportion to the batch, after a ramp of 5 epochs, and a tenth as large after each boundary.
RateSchedule resnet_rate(const RateContext& context) {
  const auto batch = static_cast<double>(context.global_batch);
  const double peak = context.resnet_base_rate.value_or(0.128) / context.summed_replicas * batch / 256;
  return with_linear_ramp(resnet_staircase(peak, context), peak, steps_in_epochs(5, context));
}

struct Depth {
  int layers;
  BlockCounts blocks;
  int64_t default_batch_size;
};

constexpr std::array<Depth, 3> kDepths = {{
    {.layers = 50, .blocks = {3, 4, 6, 3}, .default_batch_size = 64},
    {.layers = 101, .blocks = {3, 4, 23, 3}, .default_batch_size = 32},
    {.layers = 152, .blocks = {3, 8, 36, 3}, .default_batch_size = 32},
}};

constexpr std::array<std::pair<Version, const char*>, 3> kSuffixes = {
    {{Version::kV1, ""}, {Version::kV1Point5, "_v1.5"}, {Version::kV2, "_v2"}}};

}  // namespace

std::vector<Model> resnet_models() {
  std::vector<Model> models;
  for (const Depth& depth : kDepths) {
    for (const auto& [version, suffix] : kSuffixes) {
      models.push_back(
          {.name = "resnet" + std::to_string(depth.layers) + suffix,
           .image_side = 224,
           .default_batch_size = depth.default_batch_size,
           .features = [depth, version](Builder& b, Value x) { return resnet(b, x, depth.blocks, version); },
           .default_rate = resnet_rate});
    }
  }
  return models;
}

}  // namespace cnnbench::models
