#pragma once

#include <vector>

#include "cli/flag_values.h"
#include "measure/provenance.h"
#include "measure/run_setup.h"

namespace cnnbench {

// Every flag of a run, with the value that it came to: the given one, the default, or what the run chose.
std::vector<FlagSetting> flag_settings(const FlagValues& flags, const RunSetup& setup);

}  // namespace cnnbench
