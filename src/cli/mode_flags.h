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

struct RunLength {
  int64_t warmup_steps = 0;
  int64_t timed_steps = 0;
  double epochs = 0;
};

RunLength run_length(const FlagValues& flags, int64_t global_batch_size);

}  // namespace cnnbench
