#pragma once

#include <optional>
#include <string>

#include "cli/flag_values.h"
#include "run/run_config.h"

namespace cnnbench {

// Sets --data_name, and in a run that does not train --model, to what the weights that it loads record,
// unless they are given. Returns a note if it has set any. The tasks of a job are left alone: they must agree
// on both before the chief reads a file.
std::optional<std::string> adopt_recorded_network(FlagValues& flags);

// Call it before a model's defaults are adopted, which also give way to the record.
GivenSettings given_settings(const FlagValues& flags);

}  // namespace cnnbench
