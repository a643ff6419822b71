#pragma once

#include "cli/flag_values.h"
#include "measure/run_setup.h"
#include "run/watch_config.h"

namespace cnnbench {

WatchConfig watch_config(const FlagValues& flags, const RunSetup& setup);

}  // namespace cnnbench
