#pragma once

#include <string>

namespace cnnbench {

// What --version prints. It loads no module, and builds none. Scripts read the first line.
std::string version_text();

// As in "df0a6dd... (modified)", or "unknown".
std::string revision_text();

}  // namespace cnnbench
