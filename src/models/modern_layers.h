#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "graph/builder.h"
#include "models/model.h"

// What the networks in torchvision's form are made of. A layer's variables are named inside "NAME/".

namespace cnnbench::models::modern {

inline constexpr int64_t kClasses = 1000;

// PyTorch's defaults.
inline constexpr NormOptions kBatchNorm{.decay = 0.9F, .epsilon = 1e-5F, .gamma = true, .name = "norm"};

struct Filter {
  int64_t channels = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  Padding padding = Padding::kFixed;  // which is equal on both sides of an odd kernel
  double gain = 1;                    // the initial weights have the variance gain / fan-in
  std::optional<double> deviation;    // of the initial weights, in place of that
};

Value conv_bias(Builder& b, std::string_view name, Value x, const Filter& filter);
Value conv_norm(Builder& b, std::string_view name, Value x, const Filter& filter,
                const NormOptions& norm = kBatchNorm);
// With a bias. Each pixel becomes `factor` x `factor` pixels.
Value transposed_conv(Builder& b, std::string_view name, Value x, int64_t channels, int64_t factor);
Value dense(Builder& b, std::string_view name, Value x, int64_t features);  // with a bias
Value layer_norm(Builder& b, std::string_view name, Value x);

Value multiply(Builder& b, Value x, Value factor);
// x + branch, where training drops the branch for that share of the examples (Huang et al. 2016).
Value add_with_stochastic_depth(Builder& b, Value x, Value branch, double dropped);

// A classifier of 224 x 224 images, whose `logits` has kClasses outputs.
Model classifier(std::string name, decltype(Model::features) logits, RateRule rate);

}  // namespace cnnbench::models::modern
