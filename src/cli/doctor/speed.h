#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/resources.h"
#include "cli/doctor/check.h"
#include "measure/machine.h"
#include "measure/provenance.h"
#include "measure/usage.h"

namespace cnnbench {

// What bears on the speed of a run that starts now.
struct Circumstances {
  MachineFacts machine;
  int64_t usable_numa_nodes = 1;  // those of the CPUs that it may use
  Usage idle;                     // while this process slept
  MemoryBudget memory;
  NamedTexts environment;
  std::filesystem::path tuning_folder;
  bool can_keep_tuning = true;
  bool optimized = true;
};

// Takes a third of a second, and writes nothing.
Circumstances observe_circumstances();

Checks check_speed(const Circumstances& now);

}  // namespace cnnbench
