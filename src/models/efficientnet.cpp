// The networks of inverted bottlenecks with squeeze-and-excitation, in torchvision's form:
// Howard et al. 2019, "Searching for MobileNetV3", Tables 1 and 2, and
// Tan and Le 2019, "EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks", Table 1.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/builder.h"
#include "models/families.h"
#include "models/modern_layers.h"

namespace cnnbench::models {
namespace {

// Until batch norm has learnt its statistics, inference with smaller weights fades to nothing in fp16.
constexpr double kMobileGain = 2;

struct InvertedBottleneck {
  int64_t kernel = 3;
  int64_t expanded = 0;
  int64_t channels = 0;
  int64_t stride = 1;
  int64_t squeezed = 0;  // 0: no squeeze-and-excitation
  Op activation;
  Op squeeze_activation;
  Op gate;
  NormOptions norm = modern::kBatchNorm;
  double dropped = 0;  // by stochastic depth

  Value excite(Builder& b, Value x) const {
    Value y = b.apply(Reduce{.kind = Reduce::Kind::kMean, .axes = {1, 2}}, {x});
    y = b.apply(squeeze_activation, {modern::conv_bias(b, "squeeze", y, {.channels = squeezed})});
    y = b.apply(gate, {modern::conv_bias(b, "excite", y, {.channels = expanded})});
    return modern::multiply(b, x, y);
  }

  Value build(Builder& b, Value x) const {
    const auto layer = [&](const char* name, Value input, modern::Filter filter) {
      filter.gain = kMobileGain;
      return modern::conv_norm(b, name, input, filter, norm);
    };
    Value y = x;
    if (expanded != b.shape(x).channels()) {
      y = b.apply(activation, {layer("expand", y, {.channels = expanded})});
    }
    y = layer("depthwise", y, {.channels = expanded, .kernel = kernel, .stride = stride, .groups = expanded});
    y = b.apply(activation, {y});
    y = layer("project", squeezed > 0 ? excite(b, y) : y, {.channels = channels});
    return b.shape(y) == b.shape(x) ? modern::add_with_stochastic_depth(b, x, y, dropped) : y;
  }
};

struct MobileRow {
  int64_t kernel;
  int64_t expanded;
  int64_t channels;
  bool excites;
  bool swishes;
  int64_t stride;
};

constexpr MobileRow kLargeRows[] = {
    {3, 16, 16, false, false, 1}, {3, 64, 24, false, false, 2}, {3, 72, 24, false, false, 1},
    {5, 72, 40, true, false, 2},  {5, 120, 40, true, false, 1}, {5, 120, 40, true, false, 1},
    {3, 240, 80, false, true, 2}, {3, 200, 80, false, true, 1}, {3, 184, 80, false, true, 1},
    {3, 184, 80, false, true, 1}, {3, 480, 112, true, true, 1}, {3, 672, 112, true, true, 1},
    {5, 672, 160, true, true, 2}, {5, 960, 160, true, true, 1}, {5, 960, 160, true, true, 1}};

constexpr MobileRow kSmallRows[] = {
    {3, 16, 16, true, false, 2}, {3, 72, 24, false, false, 2}, {3, 88, 24, false, false, 1},
    {5, 96, 40, true, true, 2},  {5, 240, 40, true, true, 1},  {5, 240, 40, true, true, 1},
    {5, 120, 48, true, true, 1}, {5, 144, 48, true, true, 1},  {5, 288, 96, true, true, 2},
    {5, 576, 96, true, true, 1}, {5, 576, 96, true, true, 1}};

// A quarter, to the nearest multiple of 8 that is at most a tenth smaller.
int64_t squeezed_channels(int64_t channels) {
  const int64_t quarter = channels / 4;
  const int64_t nearest = (quarter + 4) / 8 * 8;
  return 10 * nearest < 9 * quarter ? nearest + 8 : nearest;
}

Model mobilenet_v3(const char* name, std::span<const MobileRow> rows, int64_t hidden_features) {
  const auto logits = [=](Builder& b, Value x) {
    constexpr NormOptions kSlowNorm{.decay = 0.99F, .epsilon = 0.001F, .gamma = true, .name = "norm"};
    const Op swish = Unary{HardSwish{}};
    x = modern::conv_norm(b, "stem", x, {.channels = 16, .kernel = 3, .stride = 2}, kSlowNorm);
    x = b.apply(swish, {x});
    for (const MobileRow& row : rows) {
      const Builder::Scope scope(b, "block");
      const InvertedBottleneck block{.kernel = row.kernel,
                                     .expanded = row.expanded,
                                     .channels = row.channels,
                                     .stride = row.stride,
                                     .squeezed = row.excites ? squeezed_channels(row.expanded) : 0,
                                     .activation = row.swishes ? swish : Op(Relu{}),
                                     .squeeze_activation = Relu{},
                                     .gate = Unary{HardSigmoid{}},
                                     .norm = kSlowNorm};
      x = block.build(b, x);
    }
    x = b.apply(swish, {modern::conv_norm(b, "head", x, {.channels = 6 * rows.back().channels}, kSlowNorm)});
    x = b.apply(swish, {modern::dense(b, "hidden", b.spatial_mean(x), hidden_features)});
    return modern::dense(b, "logits", b.dropout(x, 0.8F), modern::kClasses);
  };
  return modern::classifier(name, logits, fixed_rate(0.005));
}

Value efficientnet_b0(Builder& b, Value x) {
  struct Row {
    int64_t expansion;
    int64_t kernel;
    int64_t first_stride;
    int64_t channels;
    int blocks;
  };
  constexpr Row kRows[] = {{1, 3, 1, 16, 1},  {6, 3, 2, 24, 2},  {6, 5, 2, 40, 2}, {6, 3, 2, 80, 3},
                           {6, 5, 1, 112, 3}, {6, 5, 2, 192, 4}, {6, 3, 1, 320, 1}};
  constexpr int kAllBlocks = 16;
  const Op silu = Unary{Silu{}};
  x = modern::conv_norm(b, "stem", x, {.channels = 32, .kernel = 3, .stride = 2, .gain = kMobileGain});
  x = b.apply(silu, {x});
  int number = 0;
  for (const Row& row : kRows) {
    for (int index = 0; index < row.blocks; ++index, ++number) {
      const Builder::Scope scope(b, "block");
      const int64_t inputs = b.shape(x).channels();
      const InvertedBottleneck block{.kernel = row.kernel,
                                     .expanded = row.expansion * inputs,
                                     .channels = row.channels,
                                     .stride = index == 0 ? row.first_stride : 1,
                                     .squeezed = inputs / 4,
                                     .activation = silu,
                                     .squeeze_activation = silu,
                                     .gate = Unary{Sigmoid{}},
                                     .dropped = 0.2 * number / kAllBlocks};
      x = block.build(b, x);
    }
  }
  x = b.apply(silu, {modern::conv_norm(b, "head", x, {.channels = 1280, .gain = kMobileGain})});
  return modern::dense(b, "logits", b.dropout(b.spatial_mean(x), 0.8F), modern::kClasses);
}

}  // namespace

std::vector<Model> efficientnet_models() {
  return {mobilenet_v3("mobilenet_v3_small", kSmallRows, 1024),
          mobilenet_v3("mobilenet_v3_large", kLargeRows, 1280),
          modern::classifier("efficientnet_b0", efficientnet_b0, fixed_rate(0.005))};
}

}  // namespace cnnbench::models
