#pragma once

#include <span>
#include <string>

#include "flags/flag.h"

namespace cnnbench {

// Reads absl's syntax, which docs/flags.md describes. `arguments` lacks the program's name. Throws a
// FlagSyntaxError, or another UsageError for paths that cli/path_flags.h refuses.
ParsedFlags parse_flags(std::span<const std::string> arguments, size_t most_words = 0);

}  // namespace cnnbench
