#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace cnnbench {

// `root` stands for "/" below, so that tests can lay out /proc and /sys themselves.

// The tightest quota of this process's cgroups, in cores.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

// The logical CPUs in this process's affinity mask, capped by its cgroups' CPU quota (rounded up).
int usable_cpus(const std::filesystem::path& root = "/");

struct MemoryBudget {
  int64_t bytes = 0;
  std::string limited_by;    // reads on after "limited by ", as in "the cgroup's memory limit"
  bool per_process = false;  // a ulimit, which other processes do not draw on
};

// What this process can still take without swapping or being killed: the least of the system's available
// memory, the room left in its cgroups, and the room left under its resource limits (ulimit -v and -d).
MemoryBudget available_memory(const std::filesystem::path& root = "/");

// The most resident memory that this process has had.
int64_t peak_resident_bytes();
// The most address space.
int64_t peak_virtual_bytes();

// Makes peak_resident_bytes() start again from what is resident now, where the kernel allows.
void forget_peak_resident_bytes();

std::string host_name();

// Tells one model of CPU from another, even where a virtual machine gives only the brand.
std::string cpu_identity();

}  // namespace cnnbench
