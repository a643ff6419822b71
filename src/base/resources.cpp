#include "base/resources.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kKibibyte = 1024;

std::string contents_of(const fs::path& file) { return read_file_if_present(file).value_or(""); }

// Empty for anything but a number from 0 up, which covers both of the kernel's spellings of "no limit":
// "max" and "-1".
std::optional<int64_t> leading_number(std::string_view text) {
  text = trim(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc() || number < 0) {
    return std::nullopt;
  }
  return number;
}

std::optional<int64_t> number_after(const fs::path& file, std::string_view line_start) {
  for (const std::string& line : split(contents_of(file), '\n')) {
    if (line.starts_with(line_start)) {
      return leading_number(std::string_view(line).substr(line_start.size()));
    }
  }
  return std::nullopt;
}

// The folders of this process's cgroup and all its ancestors, in both versions of the hierarchy. In a
// container only the mount point itself may exist, so callers pass over files that are missing.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  for (const std::string& line : split(contents_of(root / "proc/self/cgroup"), '\n')) {
    const std::vector<std::string> fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) {
      continue;
    }
    fs::path folder = root / "sys/fs/cgroup";
    if (!fields[1].empty()) {
      if (std::ranges::count(split(fields[1], ','), controller) == 0) {
        continue;
      }
      folder /= controller;
    }
    folders.push_back(folder);
    const fs::path group = join(std::span(fields).subspan(2), ":");
    for (const fs::path& level : group.relative_path()) {
      folders.push_back(folder /= level);
    }
  }
  return folders;
}

std::optional<int64_t> cpu_quota(const fs::path& cgroup) {
  std::vector<std::string> fields = split(contents_of(cgroup / "cpu.max"), ' ');
  if (fields.size() != 2) {
    fields = {contents_of(cgroup / "cpu.cfs_quota_us"), contents_of(cgroup / "cpu.cfs_period_us")};
  }
  const std::optional<int64_t> quota = leading_number(fields[0]);
  const int64_t period = leading_number(fields[1]).value_or(0);
  if (!quota || period == 0) {
    return std::nullopt;
  }
  return divide_up(*quota, period);
}

int64_t cpus_in_affinity_mask() {
  std::vector<cpu_set_t> mask(16);  // one cpu_set_t holds only 1024 CPUs
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) {
    return std::thread::hardware_concurrency();
  }
  return CPU_COUNT_S(bytes, mask.data());
}

std::optional<int64_t> room_in_cgroup(const fs::path& cgroup) {
  const bool version_2 = read_file_if_present(cgroup / "memory.max").has_value();
  const std::optional<int64_t> limit =
      leading_number(contents_of(cgroup / (version_2 ? "memory.max" : "memory.limit_in_bytes")));
  if (!limit) {
    return std::nullopt;
  }
  int64_t used =
      leading_number(contents_of(cgroup / (version_2 ? "memory.current" : "memory.usage_in_bytes")))
          .value_or(0);
  // The page cache counts as used, but gives way.
  for (const std::string cache : {"active_file ", "inactive_file "}) {
    used -= number_after(cgroup / "memory.stat", version_2 ? cache : "total_" + cache).value_or(0);
  }
  return *limit - std::max<int64_t>(used, 0);
}

std::optional<int64_t> room_under_limit(const fs::path& root, int resource, std::string_view status_line) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > std::numeric_limits<int64_t>::max()) {
    return std::nullopt;
  }
  const int64_t used = number_after(root / "proc/self/status", status_line).value_or(0) * kKibibyte;
  return static_cast<int64_t>(limit.rlim_cur) - used;
}

}  // namespace

int usable_cpus(const fs::path& root) {
  int64_t cpus = cpus_in_affinity_mask();
  for (const fs::path& cgroup : cgroup_folders(root, "cpu")) {
    cpus = std::min(cpus, cpu_quota(cgroup).value_or(cpus));
  }
  return static_cast<int>(std::max<int64_t>(cpus, 1));
}

MemoryBudget available_memory(const fs::path& root) {
  MemoryBudget budget{.bytes = std::numeric_limits<int64_t>::max(), .limited_by = "the address space"};
  const auto lower_to = [&](std::optional<int64_t> bytes, const char* limited_by) {
    if (bytes && *bytes < budget.bytes) {
      budget = {.bytes = std::max<int64_t>(*bytes, 0), .limited_by = limited_by};
    }
  };
  if (const std::optional<int64_t> kibibytes = number_after(root / "proc/meminfo", "MemAvailable:")) {
    lower_to(*kibibytes * kKibibyte, "the machine's free memory");
  }
  for (const fs::path& cgroup : cgroup_folders(root, "memory")) {
    lower_to(room_in_cgroup(cgroup), "the cgroup's memory limit");
  }
  lower_to(room_under_limit(root, RLIMIT_AS, "VmSize:"), "the address-space limit (ulimit -v)");
  lower_to(room_under_limit(root, RLIMIT_DATA, "VmData:"), "the data-size limit (ulimit -d)");
  return budget;
}

int64_t peak_resident_bytes() {
  // getrusage() would do, but its figure survives exec, and so may be the parent's.
  return number_after("/proc/self/status", "VmHWM:").value_or(0) * kKibibyte;
}

void forget_peak_resident_bytes() { std::ofstream("/proc/self/clear_refs") << "5"; }

std::string cpu_identity() {
  std::string identity;
  for (const std::string& line : split(read_file_if_present("/proc/cpuinfo").value_or(""), '\n')) {
    if (line.empty()) {  // the end of the first processor
      break;
    }
    for (const char* field : {"cpu family", "model", "cache size", "CPU implementer", "CPU part"}) {
      identity += line.starts_with(field) ? line : "";
    }
  }
  return identity;
}

}  // namespace cnnbench
