#include "base/resources.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "base/cpu_layout.h"
#include "base/files.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kKibibyte = 1024;

std::optional<double> quota_of_cgroup(const fs::path& cgroup) {
  std::vector<std::string> fields = split(kernel_text(cgroup / "cpu.max"), ' ');
  if (fields.size() != 2) {
    fields = {kernel_text(cgroup / "cpu.cfs_quota_us"), kernel_text(cgroup / "cpu.cfs_period_us")};
  }
  const std::optional<int64_t> quota = leading_number(fields[0]);
  const int64_t period = leading_number(fields[1]).value_or(0);
  if (!quota || period == 0) {
    return std::nullopt;
  }
  return static_cast<double>(*quota) / static_cast<double>(period);
}

std::optional<int64_t> room_in_cgroup(const fs::path& cgroup) {
  const bool version_2 = read_file_if_present(cgroup / "memory.max").has_value();
  const std::optional<int64_t> limit =
      leading_number(kernel_text(cgroup / (version_2 ? "memory.max" : "memory.limit_in_bytes")));
  if (!limit) {
    return std::nullopt;
  }
  int64_t used =
      leading_number(kernel_text(cgroup / (version_2 ? "memory.current" : "memory.usage_in_bytes")))
          .value_or(0);
  // The page cache counts as used, but gives way.
  for (const std::string cache : {"active_file ", "inactive_file "}) {
    used -=
        number_after(kernel_text(cgroup / "memory.stat"), version_2 ? cache : "total_" + cache).value_or(0);
  }
  return *limit - std::max<int64_t>(used, 0);
}

std::optional<int64_t> room_under_limit(const fs::path& root, int resource, std::string_view status_line) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > std::numeric_limits<int64_t>::max()) {
    return std::nullopt;
  }
  const int64_t used =
      number_after(kernel_text(root / "proc/self/status"), status_line).value_or(0) * kKibibyte;
  return static_cast<int64_t>(limit.rlim_cur) - used;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  for (const fs::path& cgroup : cgroup_folders(root, "cpu")) {
    if (const std::optional<double> quota = quota_of_cgroup(cgroup)) {
      least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int usable_cpus(const fs::path& root) {
  const auto cpus = static_cast<double>(allowed_cpus().size());
  return static_cast<int>(std::max(std::min(cpus, std::ceil(cpu_quota(root).value_or(cpus))), 1.0));
}

MemoryBudget available_memory(const fs::path& root) {
  MemoryBudget budget{.bytes = std::numeric_limits<int64_t>::max(), .limited_by = "the address space"};
  const auto lower_to = [&](std::optional<int64_t> bytes, const char* limited_by, bool per_process = false) {
    if (bytes && *bytes < budget.bytes) {
      budget = {.bytes = std::max<int64_t>(*bytes, 0), .limited_by = limited_by, .per_process = per_process};
    }
  };
  if (const std::optional<int64_t> kibibytes =
          number_after(kernel_text(root / "proc/meminfo"), "MemAvailable:")) {
    lower_to(*kibibytes * kKibibyte, "the machine's free memory");
  }
  for (const fs::path& cgroup : cgroup_folders(root, "memory")) {
    lower_to(room_in_cgroup(cgroup), "the cgroup's memory limit");
  }
  lower_to(room_under_limit(root, RLIMIT_AS, "VmSize:"), "the address-space limit (ulimit -v)", true);
  lower_to(room_under_limit(root, RLIMIT_DATA, "VmData:"), "the data-size limit (ulimit -d)", true);
  return budget;
}

int64_t peak_resident_bytes() {
  // getrusage() would do, but its figure survives exec, and so may be the parent's.
  return number_after(kernel_text("/proc/self/status"), "VmHWM:").value_or(0) * kKibibyte;
}

int64_t peak_virtual_bytes() {
  return number_after(kernel_text("/proc/self/status"), "VmPeak:").value_or(0) * kKibibyte;
}

void forget_peak_resident_bytes() { std::ofstream("/proc/self/clear_refs") << "5"; }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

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
