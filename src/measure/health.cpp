#include "measure/health.h"

#include <cmath>
#include <string>
#include <utility>

namespace cnnbench::measure {

void HealthMonitor::judge_weights(const training::StepResult& result) {
  constexpr float kExplodedLoss = 1e4F;  // guessing among 1,000 classes has a loss of 7
  const bool works = result.loss < kExplodedLoss && result.scores.finite && !result.scores.all_dead();
  // After an explosion the loss may look ordinary again, from a network whose ReLUs have all died.
  weights_work_ = works && (weights_work_ || !weights_have_worked_);
  weights_have_worked_ |= works;
}

std::optional<Warning> HealthMonitor::inspect(const training::StepResult& result, std::string_view phase,
                                              int64_t step) {
  if (phase != "evaluation") {
    judge_weights(result);
  }
  const auto warning = [&](const char* code, const std::string& fault, const char* advice) {
    return Warning{.code = code,
                   .message = fault + " at " + std::string(phase) + " step " + std::to_string(step) + advice};
  };
  if (!std::isfinite(result.loss) || !result.scores.finite) {
    if (std::exchange(saw_non_finite_, true)) {
      return std::nullopt;
    }
    if (!std::isfinite(result.loss)) {
      return warning("non_finite_loss", "the loss is not finite",
                     ", so this run's speed may not be that of real training. Try a lower "
                     "--init_learning_rate, or --gradient_clip; at the very first step, check the loaded "
                     "weights or batch.");
    }
    return warning("non_finite_logits", "the logits are not finite",
                   ", so this run's speed may not be that of a working network. Check the weights and the "
                   "input, or give trained weights with --load_weights.");
  }
  if (result.scores.all_dead() && !std::exchange(saw_constant_, true)) {
    return warning("constant_logits", "every class has the same logit",
                   ": the network is dead, so those examples count as misses. Try "
                   "another --tf_random_seed, a lower --init_learning_rate or other weights.");
  }
  if (result.skipped_update && !std::exchange(saw_skipped_update_, true)) {
    return warning("skipped_update", "the gradients overflowed",
                   ", so it skipped its update and was quicker than a whole step. A lower --fp16_loss_scale "
                   "avoids that.");
  }
  return std::nullopt;
}

}  // namespace cnnbench::measure
