// Ronneberger et al. 2015, "U-Net: Convolutional Networks for Biomedical Image Segmentation", Figure 1. As is
// usual today, the convolutions are padded, so that every pixel gets a label, and batch norm follows them.

#include <cstdint>
#include <vector>

#include "graph/builder.h"
#include "models/families.h"
#include "models/modern_layers.h"

namespace cnnbench::models {
namespace {

constexpr int64_t kPixelClasses = 21;  // as in PASCAL VOC

Value two_convs(Builder& b, Value x, int64_t channels) {
  for (const char* name : {"conv0", "conv1"}) {
    x = b.relu(modern::conv_norm(b, name, x, {.channels = channels, .kernel = 3, .gain = 2}));
  }
  return x;
}

Value unet(Builder& b, Value x) {
  constexpr int kLevels = 4;
  std::vector<Value> skips;
  for (int level = 0; level <= kLevels; ++level) {
    const Builder::Scope scope(b, "down", level);
    x = two_convs(b, level == 0 ? x : b.max_pool(x, {}), int64_t{64} << level);
    skips.push_back(x);
  }
  for (int level = kLevels - 1; level >= 0; --level) {
    const Builder::Scope scope(b, "up", level);
    const int64_t channels = int64_t{64} << level;
    x = modern::transposed_conv(b, "upsample", x, channels, 2);
    x = two_convs(b, b.concat({skips[level], x}), channels);
  }
  return modern::conv_bias(b, "logits", x, {.channels = kPixelClasses});
}

}  // namespace

std::vector<Model> unet_models() {
  return {{.name = "unet",
           .classes = kPixelClasses,
           .image_side = 256,
           .default_batch_size = 4,
           .features = unet,
           .features_are_logits = true,
           .labels_pixels = true,
           .follows_torchvision = true}};
}

}  // namespace cnnbench::models
