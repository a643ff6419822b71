#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/flag_values.h"
#include "measure/warning.h"

namespace cnnbench {

// Which processes and devices a run spans. Opens none of them.

struct Topology {
  bool on_gpu = false;
  int64_t replicas = 1;  // in each worker
  int64_t workers = 1;
  std::vector<std::string> device_names;  // as the header lists them
  std::optional<std::string> note;        // why the device is not the one that the user may expect
  std::optional<Warning> warning;
};

// Whether the mode makes one job of a launcher's ranks.
bool connects_ranks(const FlagValues& flags);

// From --worker_hosts or, for Horovod and the all-reduce modes, from the environment that mpirun or srun
// leaves.
int64_t worker_count(const FlagValues& flags);

// Throws a UsageError if the flags ask for a device that cannot be had, or for ranks that cannot be
// connected.
Topology chosen_topology(const FlagValues& flags);

}  // namespace cnnbench
