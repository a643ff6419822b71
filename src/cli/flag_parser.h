#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/flag_values.h"

namespace cnnbench {

struct ParsedFlags {
  FlagValues values;
  std::vector<std::string> notes;
};

// Reads absl's syntax, which docs/flags.md describes. `arguments` lacks the program's name. Throws a
// FlagSyntaxError.
ParsedFlags parse_flags(std::span<const std::string> arguments);

}  // namespace cnnbench
