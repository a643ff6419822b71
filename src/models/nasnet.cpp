// Zoph et al. 2017, "Learning Transferable Architectures for Scalable Image Recognition": NASNet-A, with the
// variable names of TF-Slim, and without the auxiliary head.
//
// tf_cnn_benchmarks builds it with TF-Slim's defaults in place of the paper's settings. There, each
// convolution has a bias and a ReLU before its norm, the norms have no gamma, and the features have no
// dropout.

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

enum class Kind : uint8_t { kIdentity, kSeparable, kAverage, kMax };
using enum Kind;

// A cell's states are its input, the input before that, and then the sum of each pair of paths.
struct Path {
  size_t state;
  Kind kind;
  int64_t kernel = 3;
};

struct Cell {
  std::array<std::pair<Path, Path>, 5> pairs;
  size_t first_output;  // the states from this one on are concatenated
  int64_t stride;
};

// The paper's Figure 4.
constexpr Cell kNormalCell{.pairs = {{{{0, kSeparable, 5}, {1, kSeparable, 3}},
                                      {{1, kSeparable, 5}, {1, kSeparable, 3}},
                                      {{0, kAverage}, {1, kIdentity}},
                                      {{1, kAverage}, {1, kAverage}},
                                      {{0, kSeparable, 3}, {0, kIdentity}}}},
                           .first_output = 1,
                           .stride = 1};
constexpr Cell kReductionCell{.pairs = {{{{0, kSeparable, 5}, {1, kSeparable, 7}},
                                         {{0, kMax}, {1, kSeparable, 7}},
                                         {{0, kAverage}, {1, kSeparable, 5}},
                                         {{3, kIdentity}, {2, kAverage}},
                                         {{2, kSeparable, 3}, {0, kMax}}}},
                              .first_output = 3,
                              .stride = 2};

struct Size {
  bool imagenet = true;
  int64_t stem_channels = 0;
  int64_t filters = 0;
  int cells_per_stage = 0;
  // Whether the cell after a reduction takes its second input from before the last cell, not from it.
  bool skips_reduction_input = false;
  // The last cell keeps this share of its paths once the ramp is over. Earlier cells keep more.
  float path_keep = 1;
  int64_t ramp_steps = 0;
};

constexpr Size kMobile{.stem_channels = 32, .filters = 44, .cells_per_stage = 4};
constexpr Size kLarge{.stem_channels = 96,
                      .filters = 168,
                      .cells_per_stage = 6,
                      .skips_reduction_input = true,
                      .path_keep = 0.7F,
                      .ramp_steps = 250'000};
constexpr Size kCifar{.imagenet = false,
                      .stem_channels = 96,
                      .filters = 32,
                      .cells_per_stage = 6,
                      .path_keep = 0.6F,
                      .ramp_steps = 937'500};

class Nasnet {
 public:
  Nasnet(Builder& builder, const Size& size, bool as_in_paper)
      : b_(builder), size_(size), as_in_paper_(as_in_paper) {}

  Value features(Value images) {
    add_stem(images);
    for (int index = 0; index < 3 * size_.cells_per_stage; ++index) {
      const int stage = index / size_.cells_per_stage;
      if (stage > 0 && index % size_.cells_per_stage == 0) {
        const std::optional<Value> skipped = previous_;
        add_cell(formatted("reduction_cell_{}", stage - 1), kReductionCell, size_.filters << stage);
        previous_ = size_.skips_reduction_input ? skipped : previous_;
      }
      add_cell(formatted("cell_{}", index), kNormalCell, size_.filters << stage);
    }
    const Value pooled = b_.spatial_mean(b_.relu(latest_));
    return as_in_paper_ && size_.imagenet ? b_.dropout(pooled, 0.5F) : pooled;
  }

 private:
  void add_stem(Value images) {
    ConvOptions options{.channels = size_.stem_channels, .kernel = 3};
    if (!size_.imagenet) {
      latest_ = norm("l1_stem_bn", conv("l1_stem_3x3", images, options));
      return;
    }
    options.stride = 2;
    options.padding = Padding::kValid;
    latest_ = norm("conv0_bn", conv("conv0", images, options));
    add_cell("cell_stem_0", kReductionCell, size_.filters / 4);
    add_cell("cell_stem_1", kReductionCell, size_.filters / 2);
  }

  void add_cell(const std::string& name, const Cell& cell, int64_t filters) {
    const auto scope = b_.named_scope(name);
    filters_ = filters;
    ++cells_;
    const Value second = adjusted_previous();
    std::vector<Value> states = {norm("beginning_bn", project("1x1", b_.relu(latest_))), second};
    for (size_t index = 0; index < cell.pairs.size(); ++index) {
      const auto pair_scope = b_.named_scope(formatted("comb_iter_{}", index));
      const Value left = follow("left", cell.pairs.at(index).first, states, cell.stride);
      const Value right = follow("right", cell.pairs.at(index).second, states, cell.stride);
      states.push_back(b_.add(left, right));
    }
    states.erase(states.begin(), states.begin() + static_cast<std::ptrdiff_t>(cell.first_output));
    if (b_.shape(states[0]).channels() != filters) {  // the CIFAR stem, in the first cell
      const auto output_scope = b_.named_scope("cell_output/reduction_1");
      states[0] = norm("path_bn", project("path_conv", states[0]));
    }
    previous_ = std::exchange(latest_, b_.concat(states));
  }

  // The input before the latest, brought to the latest's side and the cell's channels.
  Value adjusted_previous() {
    if (!previous_) {
      return latest_;
    }
    const Value x = b_.relu(*previous_);
    if (b_.shape(x)[1] == b_.shape(latest_)[1]) {
      return norm("prev_bn", project("prev_1x1", x));
    }
    const Value even = conv("path1_conv", x, {.channels = filters_ / 2, .stride = 2});
    const Value odd = conv("path2_conv", b_.odd_pixels(x), {.channels = filters_ / 2});
    return norm("final_path_bn", b_.concat({even, odd}));
  }

  Value follow(const char* side, const Path& path, const std::vector<Value>& states, int64_t cell_stride) {
    const auto scope = b_.named_scope(side);
    const int64_t stride = path.state < 2 ? cell_stride : 1;
    Value x = states[path.state];
    if (path.kind == kSeparable) {
      x = separable(separable(x, path.kernel, stride, 1), path.kernel, 1, 2);
    } else if (path.kind != kIdentity) {
      const PoolOptions pool{.kernel = path.kernel, .stride = stride, .padding = Padding::kSame};
      x = path.kind == kMax ? b_.max_pool(x, pool) : b_.average_pool(x, pool);
    }
    if (b_.shape(x).channels() != filters_) {
      x = norm("bn_1", project("1x1", path.kind == kIdentity ? b_.relu(x) : x));
    }
    return path.kind == kIdentity ? x : drop_path(x);
  }

  Value separable(Value x, int64_t kernel, int64_t stride, int number) {
    const std::string suffix = formatted("_{0}x{0}_{1}", kernel, number);
    const std::string name = "separable" + suffix + "/depthwise_weights";
    x = b_.depthwise_conv(b_.relu(x), {.kernel = kernel,
                                       .stride = stride,
                                       .initial_deviation = deviation(kernel, b_.shape(x).channels(), 1),
                                       .name = name});
    return norm("bn_sep" + suffix,
                conv("separable" + suffix, x, {.channels = filters_, .name = "pointwise_weights"}));
  }

  Value drop_path(Value x) {
    if (size_.path_keep == 1) {
      return x;
    }
    const int all_cells = 3 * size_.cells_per_stage + (size_.imagenet ? 4 : 2);
    const float keep = 1 - static_cast<float>(cells_) / static_cast<float>(all_cells) * (1 - size_.path_keep);
    return b_.dropout(x, {.keep = keep, .whole_examples = true, .ramp_steps = size_.ramp_steps});
  }

  Value project(const std::string& name, Value x) { return conv(name, x, {.channels = filters_}); }

  Value conv(const std::string& name, Value x, ConvOptions options) {
    const auto scope = b_.named_scope(name);
    options.name = options.name.empty() ? "weights" : options.name;
    options.initial_deviation = deviation(options.kernel, b_.shape(x).channels(), options.channels);
    return as_in_paper_ ? b_.conv(x, options) : b_.relu(b_.conv_bias(x, options));
  }

  double deviation(int64_t kernel, int64_t inputs, int64_t outputs) const {
    constexpr double kSlimHeVariance = 2 * 1.3;  // 1.3 makes up for the truncation
    const int64_t cells = kernel * kernel;
    return as_in_paper_ ? std::sqrt(kSlimHeVariance / static_cast<double>(cells * outputs))
                        : glorot_deviation(cells * inputs, cells * outputs);
  }

  Value norm(const std::string& name, Value x) {
    NormOptions options{.gamma = as_in_paper_, .decays = true, .name = name};
    if (as_in_paper_) {
      options.decay = size_.imagenet ? 0.9997F : 0.9F;
      options.epsilon = size_.imagenet ? 1e-3F : 1e-5F;
    }
    return b_.batch_norm(x, options);
  }

  Builder& b_;
  Size size_;
  bool as_in_paper_;
  Value latest_;
  std::optional<Value> previous_;
  int cells_ = 0;        // so far, the current one included
  int64_t filters_ = 0;  // of the current cell
};

}  // namespace

std::vector<Model> nasnet_models() {
  std::vector<Model> models;
  for (const bool as_in_paper : {false, true}) {
    const std::string suffix = as_in_paper ? "_paper" : "";
    const auto features = [as_in_paper](const Size& size) {
      return [=](Builder& b, Value x) { return Nasnet(b, size, as_in_paper).features(x); };
    };
    models.push_back({.name = "nasnet" + suffix, .image_side = 224, .features = features(kMobile)});
    models.push_back({.name = "nasnetlarge" + suffix,
                      .printed_name = as_in_paper ? "" : "nasnet",
                      .image_side = 331,
                      .default_batch_size = 16,
                      .features = features(kLarge)});
    models.push_back({.name = "nasnet" + suffix,
                      .dataset = "cifar10",
                      .image_side = 32,
                      .features = features(kCifar),
                      .default_rate = fixed_rate(0.025)});
  }
  return models;
}

}  // namespace cnnbench::models
