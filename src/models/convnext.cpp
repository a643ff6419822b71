// Liu et al. 2022, "A ConvNet for the 2020s": ConvNeXt-T.

#include <cstdint>
#include <vector>

#include "graph/builder.h"
#include "models/families.h"
#include "models/modern_layers.h"

namespace cnnbench::models {
namespace {

constexpr double kConvnextDeviation = 0.02;

Value convnext_branch(Builder& b, Value x) {
  const int64_t channels = b.shape(x).channels();
  x = modern::conv_bias(
      b, "depthwise", x,
      {.channels = channels, .kernel = 7, .groups = channels, .deviation = kConvnextDeviation});
  x = modern::layer_norm(b, "norm", x);
  x = modern::conv_bias(b, "expand", x, {.channels = 4 * channels, .deviation = kConvnextDeviation});
  x = b.apply(Unary{Gelu{}}, {x});
  x = modern::conv_bias(b, "project", x, {.channels = channels, .deviation = kConvnextDeviation});
  const Value scale = b.variable(
      {.name = "layer_scale", .part = Variable::Part::kNorm, .initializer = {.mean = 1e-6F}}, {channels});
  return modern::multiply(b, x, scale);
}

Value convnext_tiny(Builder& b, Value x) {
  constexpr int kBlocks[] = {3, 3, 9, 3};
  constexpr int kLastBlock = 17;
  int number = 0;
  for (int stage = 0; stage < 4; ++stage) {
    const Builder::Scope stage_scope(b, "stage");
    const int64_t patch = stage == 0 ? 4 : 2;
    const modern::Filter downsampling{.channels = int64_t{96} << stage,
                                      .kernel = patch,
                                      .stride = patch,
                                      .padding = Padding::kValid,
                                      .deviation = kConvnextDeviation};
    x = stage == 0 ? modern::layer_norm(b, "norm", modern::conv_bias(b, "downsample", x, downsampling))
                   : modern::conv_bias(b, "downsample", modern::layer_norm(b, "norm", x), downsampling);
    for (int block = 0; block < kBlocks[stage]; ++block, ++number) {
      const Builder::Scope scope(b, "block", block);
      x = modern::add_with_stochastic_depth(b, x, convnext_branch(b, x), 0.1 * number / kLastBlock);
    }
  }
  return modern::dense(b, "logits", modern::layer_norm(b, "norm", b.spatial_mean(x)), modern::kClasses);
}

}  // namespace

std::vector<Model> convnext_models() {
  return {modern::classifier("convnext_tiny", convnext_tiny, fixed_rate(0.001))};
}

}  // namespace cnnbench::models
