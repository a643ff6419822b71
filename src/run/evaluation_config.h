#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace cnnbench {

// An evaluation ends at whichever of these comes first. 0 sets no limit.
struct EvaluationLength {
  int64_t steps = 0;
  int64_t passes = 0;  // over the files; without this limit they are read in a circle, in full batches
};

struct EvaluationConfig {
  std::optional<int64_t> batch_size;  // empty: as in the run's other steps
  EvaluationLength length;
  std::function<bool(int64_t timed_step)> is_due;  // in training: whether to evaluate after that step
  int64_t pause_seconds = 0;                       // without training: above 0, repeat for ever
};

}  // namespace cnnbench
