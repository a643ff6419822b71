#pragma once

#include "cli/flag_values.h"

namespace cnnbench {

// Throws a UsageError if flags that are each valid contradict each other, or if one lacks another that it
// needs. The rate flags have their rules in cli/config/rate_flags.h.
void refuse_bad_combinations(const FlagValues& flags, bool on_gpu);

}  // namespace cnnbench
