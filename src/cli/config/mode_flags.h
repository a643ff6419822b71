#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/flag_values.h"
#include "measure/run_setup.h"

namespace cnnbench {

Mode chosen_mode(const FlagValues& flags);

// The names of the eval_during_training_* flags that are set.
std::vector<std::string> evaluation_schedules(const FlagValues& flags);

inline constexpr int64_t kDefaultTimedSteps = 100;

// At least one.
int64_t steps_in_epochs(double epochs, int64_t examples_per_epoch, int64_t global_batch_size);

// A length as the flags give it, in one unit or the other. 0 means unset.
struct GivenLength {
  int64_t batches = 0;
  double epochs = 0;

  int64_t steps(int64_t examples_per_epoch, int64_t global_batch_size) const {
    return epochs > 0 ? steps_in_epochs(epochs, examples_per_epoch, global_batch_size) : batches;
  }
};

// Whether --num_eval_batches or --num_eval_epochs is set. If not, an evaluation takes the run's length.
bool has_evaluation_length(const FlagValues& flags);
GivenLength given_length(const FlagValues& flags, bool of_evaluation);

// Whether the run is to end by the clock or by its confidence interval, and no number of steps was given.
bool has_open_length(const FlagValues& flags);

struct RunLength {
  int64_t warmup_steps = 0;
  bool warmup_was_rounded = false;
  int64_t timed_steps = 0;
  double epochs = 0;
};

RunLength run_length(const FlagValues& flags, int64_t global_batch_size);

}  // namespace cnnbench
