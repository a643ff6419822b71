#pragma once

#include <functional>
#include <string>

#include "cli/flag_parser.h"
#include "run/run_config.h"

namespace cnnbench {

// Turns flags into the typed configs that the other folders take. Opens no data or device. Throws a
// UsageError; notes go out as they arise, since one may explain why it names a flag that nobody typed.
//
// Under --dry_run only `setup` and `warnings` are whole: the flags may ask for what the rest cannot express.
RunConfig configure(ParsedFlags parsed, const std::function<void(const std::string&)>& note);

}  // namespace cnnbench
