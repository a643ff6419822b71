// Xie et al. 2017, "Aggregated Residual Transformations for Deep Neural Networks", Table 1, whose two columns
// are ResNet-50 and ResNeXt-50. As in torchvision, a block strides its 3x3 convolution, and all padding is
// symmetric.

#include <cstdint>
#include <vector>

#include "base/text.h"
#include "graph/builder.h"
#include "models/families.h"
#include "models/modern_layers.h"

namespace cnnbench::models {
namespace {

// The width is that of one group in the first stage.
Model aggregated_resnet(const char* name, int64_t groups, int64_t group_width) {
  const auto logits = [=](Builder& b, Value x) {
    x = b.relu(modern::conv_norm(b, "stem", x, {.channels = 64, .kernel = 7, .stride = 2}));
    x = b.max_pool(x, {.kernel = 3, .stride = 2, .padding = Padding::kFixed});
    constexpr int kBlocks[] = {3, 4, 6, 3};
    for (int stage = 0; stage < 4; ++stage) {
      const int64_t width = groups * group_width << stage;
      const int64_t channels = int64_t{256} << stage;
      for (int block = 0; block < kBlocks[stage]; ++block) {
        const auto scope = b.named_scope(formatted("stage{}/block{}", stage, block));
        const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
        Value y = b.relu(modern::conv_norm(b, "reduce", x, {.channels = width}));
        y = b.relu(modern::conv_norm(b, "spatial", y,
                                     {.channels = width, .kernel = 3, .stride = stride, .groups = groups}));
        y = modern::conv_norm(b, "expand", y, {.channels = channels});
        if (block == 0) {
          x = modern::conv_norm(b, "shortcut", x, {.channels = channels, .stride = stride});
        }
        x = b.relu(b.add(x, y));
      }
    }
    return modern::dense(b, "logits", b.spatial_mean(x), modern::kClasses);
  };
  return modern::classifier(name, logits, [](const RateContext& context) {
    return resnet_staircase(0.1 * static_cast<double>(context.global_batch) / 256, context);
  });
}

}  // namespace

std::vector<Model> resnext_models() {
  return {aggregated_resnet("resnet50_torchvision", 1, 64), aggregated_resnet("resnext50_32x4d", 32, 4)};
}

}  // namespace cnnbench::models
