#pragma once

#include <string>

#include "cli/flag_values.h"
#include "cluster/gradient_sum.h"
#include "cluster/join.h"

namespace cnnbench {

Deadlines chosen_deadlines(const FlagValues& flags);

// From --job_token_file, or else CNNBENCH_JOB_TOKEN. Empty if there is neither. Throws a UsageError if it
// could be guessed.
std::string chosen_token(const FlagValues& flags);

// Only those that act under this --variable_update. `precision` names the one that the run computes in.
SumOptions chosen_sum_options(const FlagValues& flags, const std::string& precision);

}  // namespace cnnbench
