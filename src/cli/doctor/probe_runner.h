#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cli/doctor/check.h"

// A driver or a module may crash or hang as it loads, and some cannot share a process. So each is tried in a
// child.

namespace cnnbench {

struct ProbeCall {
  std::string name;                  // of the check that reports its death
  std::vector<std::string> command;  // gets one more word: the file for write_probe_reply()
  std::string remedy;                // if it dies
};

// Runs all at once, and returns their checks in order. One that has not answered after `seconds` is killed.
Checks run_probes(std::span<const ProbeCall> calls, double seconds);

void write_probe_reply(const std::filesystem::path& file, const Checks& checks);

}  // namespace cnnbench
