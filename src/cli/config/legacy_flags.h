#pragma once

#include <string>
#include <vector>

#include "cli/flag_values.h"

namespace cnnbench {

// Replaces each flag of earlier releases of tf_cnn_benchmarks with its successor, and returns a note for
// each. Throws a UsageError if the successor is given too, with another value.
std::vector<std::string> translate_legacy_flags(FlagValues& flags);

}  // namespace cnnbench
