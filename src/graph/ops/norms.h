#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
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
  // Set by a pass in place of a mask, if this function followed the norm. A last output is then dy times its
  // derivative.
  std::optional<UnaryFunction> function;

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

template <typename Expr>
struct Standardized {
  Expr y;
  Expr inverse_deviation;
};

// By the mean and the biased variance over some axes. Group norm and instance norm are this and an affine
// map.
template <typename Expr>
Standardized<Expr> standardize(const Expr& x, const std::vector<int>& axes, float epsilon) {
  const Expr centred = x - x.then(Reduce{.kind = Reduce::Kind::kMean, .axes = axes});
  const Expr variance = centred.then(Reduce{.kind = Reduce::Kind::kMeanSquare, .axes = axes});
  const Expr inverse_deviation = (variance + epsilon).then(Unary{Rsqrt{}});
  return {centred * inverse_deviation, inverse_deviation};
}

// (x, gamma[C], beta[C]) -> x normalized by the mean and biased variance of its last axis, times gamma, plus
// beta
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  static constexpr size_t kInputs = 3;
  float epsilon = 0;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;

  auto expand(const auto& inputs) const {
    return standardize(inputs[0], {inputs[0].shape().rank() - 1}, epsilon).y * inputs[1] + inputs[2];
  }
};

// (dy, x, gamma) -> (dx, dgamma, dbeta)
struct LayerNormGradient {
  static constexpr std::string_view kName = "layer_norm_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  static constexpr size_t kInputs = 3;
  LayerNorm norm;

  template <typename Expr>
  std::vector<Expr> expand(const std::vector<Expr>& inputs) const {
    const Expr& dy = inputs[0];
    std::vector<int> rows(dy.shape().rank() - 1);
    std::iota(rows.begin(), rows.end(), 0);
    const std::vector<int> last = {dy.shape().rank() - 1};
    const auto [y, inverse_deviation] = standardize(inputs[1], last, norm.epsilon);
    const Expr scaled = dy * inputs[2];
    const Expr centred = scaled - scaled.then(Reduce{.kind = Reduce::Kind::kMean, .axes = last});
    const Expr slope = scaled.then(Dot{last}, y) / static_cast<float>(dy.shape().channels());
    const Reshape flat{inputs[2].shape()};
    return {(centred - y * slope) * inverse_deviation, dy.then(Dot{rows}, y).then(flat),
            dy.then(Reduce{.axes = rows}).then(flat)};
  }
};

}  // namespace cnnbench::graph
