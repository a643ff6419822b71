#pragma once

#include <string>
#include <vector>

#include "cli/config/topology.h"
#include "cli/flag_values.h"
#include "engines/registry.h"

namespace cnnbench {

// Sets Topology::on_gpu, and its note. Throws a UsageError if the flags ask for a device that cannot be had.
void choose_device(const FlagValues& flags, Topology& topology);

// Completes the config of an engine that runs on a GPU.
void choose_gpu(const FlagValues& flags, const std::string& precision, EngineConfig& engine);

// The GPU of each replica of this process.
std::vector<int> chosen_gpus(const FlagValues& flags);

// For conditions of flags.
bool runs_cuda_engine(const FlagValues& flags);
bool orders_gpus(const FlagValues& flags);

}  // namespace cnnbench
