#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/flag_values.h"

namespace cnnbench {

// For a command that reads a data set, whose folder may stand by itself or be given as --data_dir. The result
// has it in that flag. Throws a UsageError.
FlagValues parse_data_flags(std::string_view command, std::span<const std::string> arguments);

}  // namespace cnnbench
