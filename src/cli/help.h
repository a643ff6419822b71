#pragma once

#include <string>

#include "cli/command.h"

namespace cnnbench {

// The flag table for readers. None ends with a line break.

// Unless `full`, flags that exist only for old command lines are named but not described.
std::string help_text(bool full);
std::string help_text(const Command& command);

// In the form of absl's --helpxml.
std::string help_xml();

// The reference that closes docs/flags.md.
std::string help_markdown();

}  // namespace cnnbench
