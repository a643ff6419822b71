#pragma once

#include <string>

#include "cli/commands/table.h"

namespace cnnbench::cli {

// What the program says about itself. No text ends with a line break.

// Unless `full`, flags that exist only for old command lines are named but not described.
std::string help_text(bool full);
std::string help_text(const Command& command);

// In the form of absl's --helpxml.
std::string help_xml();

// The reference that closes docs/flags.md.
std::string help_markdown();

// What --version prints. It loads no module, and builds none. Scripts read the first line.
std::string version_text();

// As in "df0a6dd... (modified)", or "unknown".
std::string revision_text();

}  // namespace cnnbench::cli
