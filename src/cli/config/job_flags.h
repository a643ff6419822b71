#pragma once

#include "cli/config/topology.h"
#include "cli/flag_values.h"
#include "run/run_config.h"

namespace cnnbench {

// Completes a config with all that concerns other replicas and processes. It comes last, since it takes the
// files away from every process but the chief.
void configure_job(const FlagValues& flags, const Topology& topology, RunConfig& config);

}  // namespace cnnbench
