#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/ops/elementwise.h"
#include "graph/ops/generic.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

// (x, gamma, beta) -> (y, mean, variance): normalizes each channel by the batch's own mean and biased
// variance
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  static constexpr Traits kTraits{.takes_views = true};
  float epsilon = 0;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// (x, gamma, beta, mean, variance) -> gamma * (x - mean) / sqrt(variance + epsilon) + beta
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  float epsilon = 0;

  static Types infer(const Types& inputs);
};

// (gamma, beta, mean, variance) -> (scale, shift), such that Normalize is x * scale + shift
struct NormalizeFactors {
  static constexpr std::string_view kName = "normalize_factors";
  static constexpr Traits kTraits{};
  float epsilon = 0;

  static Types infer(const Types& inputs);
};

// (dy, x, gamma, beta, mean, variance) -> (dx, dgamma, dbeta)
struct BatchNormGradient {
  // Set by a pass, to first take dy back through a ReLU that followed the norm.
  enum class ReluMask : uint8_t {
    kNone,
    kRecomputed,  // the ReLU's input was the norm's output, which follows from x
    kGiven,       // a last input is the ReLU's output, and a last output the masked dy
  };

  static constexpr std::string_view kName = "batch_norm_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  float epsilon = 0;
  ReluMask mask = ReluMask::kNone;
  Relu relu;

  Types infer(const Types& inputs) const;
};

// (moving_mean, moving_variance, mean, variance) -> (): moves the first two towards the last two
struct UpdateMovingStatistics {
  static constexpr std::string_view kName = "update_moving_statistics";
  static constexpr Traits kTraits{.writes_variables = true};
  float decay = 0;
  int64_t samples = 1;  // of each channel, in the batch

  // Bessel's factor: the moving variance is an unbiased one.
  double variance_factor() const;
  static Types infer(const Types& inputs);
};

// (x) -> x / (1 + alpha * the sum of x^2 over the channels within `radius`)^0.75
struct LocalResponseNorm {
  static constexpr std::string_view kName = "local_response_norm";
  static constexpr Traits kTraits{.per_example = true};
  int64_t radius = 0;
  float alpha = 0;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// (dy, x) -> dx
struct LocalResponseNormGradient {
  static constexpr std::string_view kName = "local_response_norm_gradient";
  static constexpr Traits kTraits{};
  LocalResponseNorm norm;

  static Types infer(const Types& inputs);
};

// (x, gamma[C], beta[C]) -> x normalized by the mean and biased variance of its last axis, times gamma, plus
// beta
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Traits kTraits{.per_example = true};
  static constexpr size_t kInputs = 3;
  float epsilon = 0;

  auto expand(const auto& inputs) const {
    const auto& x = inputs[0];
    const std::vector<int> channels = {x.shape().rank() - 1};
    const auto centred = x - x.then(Reduce{.kind = Reduce::Kind::kMean, .axes = channels});
    const auto variance = centred.then(Reduce{.kind = Reduce::Kind::kMeanSquare, .axes = channels});
    return centred * (variance + epsilon).then(Unary{Rsqrt{}}) * inputs[1] + inputs[2];
  }
};

}  // namespace cnnbench::graph
