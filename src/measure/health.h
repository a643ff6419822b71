#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "measure/facts.h"
#include "training/task.h"

namespace cnnbench::measure {

// Notices a network that has diverged or died. Its speed still looks plausible, but hardware treats NaNs and
// zeros differently from real data, and its accuracy means nothing.
class HealthMonitor {
 public:
  // A warning the first time that each kind of fault shows. `phase` is "warm-up", "timed" or "evaluation".
  std::optional<Warning> inspect(const training::StepResult& result, std::string_view phase, int64_t step);

  // For faults that no single step shows. The first returns false if the network was known to be dead.
  bool mark_dead() { return !std::exchange(saw_constant_, true); }
  void mark_diverged() { saw_non_finite_ = true; }

  bool healthy() const { return !saw_non_finite_ && !saw_constant_; }

  // Whether the weights that the last step of training or forward passes saw are worth keeping. Stricter than
  // healthy(), since a loss that has exploded may stay finite, and blind to a bad start that has passed.
  bool weights_work() const { return weights_work_; }
  bool weights_have_worked() const { return weights_have_worked_; }

 private:
  void judge_weights(const training::StepResult& result);

  bool weights_work_ = true;
  bool weights_have_worked_ = false;
  bool saw_non_finite_ = false;
  bool saw_constant_ = false;
  bool saw_skipped_update_ = false;
};

}  // namespace cnnbench::measure
