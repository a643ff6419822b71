#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/flag_values.h"

namespace cnnbench {

// Sets --job_name, --task_index and the host lists from the text of TF_CONFIG, unless --job_name is given.
// Returns a note on what it did. Throws a UsageError if the text cannot be read.
std::optional<std::string> adopt_tf_config(std::string_view text, FlagValues& flags);

}  // namespace cnnbench
