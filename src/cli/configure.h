#pragma once

#include <string>
#include <vector>

#include "cli/flag_parser.h"
#include "run/run_config.h"

namespace cnnbench {

struct ConfiguredRun {
  // Under --dry_run only `config.setup` and `config.warnings` are whole, since the flags may ask for what
  // the other fields cannot express.
  RunConfig config;
  std::vector<std::string> notes;
};

// Turns flags into the typed configs that the other folders take. Opens no data or device. Throws a
// UsageError.
ConfiguredRun configure(ParsedFlags parsed);

}  // namespace cnnbench
