#pragma once

#include <string_view>

#include "graph/ops/rules.h"
#include "graph/optimizer.h"

namespace cnnbench {

// (variable, gradient, rate, loss_scale, slots...) -> (): divides the gradient by the loss scale, adds the
// decay, clips, and takes the optimizer's step, all in one pass over the variable.
struct Update {
  static constexpr std::string_view kName = "update";
  static constexpr bool kWritesVariables = true;
  Optimizer optimizer;

  Types infer(const Types& inputs) const;
};

// (rate, beta1_power, beta2_power) -> the rate with Adam's correction for its start from zero. Each power,
// which begins as its beta, then moves on by one step.
struct AdamRate {
  static constexpr std::string_view kName = "adam_rate";
  static constexpr bool kWritesVariables = true;
  float beta1 = 0;
  float beta2 = 0;

  float advance(float rate, float& beta1_power, float& beta2_power) const;
  static Types infer(const Types& inputs);
};

// (sum, gradient, keep) -> (): the variable `sum` becomes the gradient, plus itself unless the scalar `keep`
// is 0
struct Accumulate {
  static constexpr std::string_view kName = "accumulate";
  static constexpr bool kWritesVariables = true;

  static Types infer(const Types& inputs);
};

// (x...) -> a scalar that is 0 if every element is finite, and else NaN
struct CheckFinite {
  static constexpr std::string_view kName = "check_finite";

  static Types infer(const Types& inputs);
};

}  // namespace cnnbench
