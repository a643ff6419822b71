#include "run/host_share.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "base/cpu_layout.h"
#include "base/format.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// The lines of a description. Each further line names a pool.
enum DescriptionLine : uint8_t { kHostLine, kAllowedCpusLine, kUsableCpusLine, kFirstPoolLine };

}  // namespace

HostShare::HostShare(std::filesystem::path root)
    : root_(std::move(root)),
      allowed_cpus_(static_cast<int>(allowed_cpus().size())),
      cpus_wanted_(usable_cpus(root_)) {
  // Separate machines may have one name, and the clones of a running virtual machine one boot id.
  description_ =
      formatted("{} {}\n{}\n{}", host_name(), kernel_text(root_ / "proc/sys/kernel/random/boot_id"),
                format_cpus(allowed_cpus()), cpus_wanted_);
  std::set<std::string> pools;
  for (const MemoryBudget& limit : memory_limits(root_)) {
    pools.insert(limit.pool);
  }
  for (const CpuQuota& quota : cpu_quotas(root_)) {
    pools.insert(quota.pool);
  }
  pools.erase("");
  for (const std::string& pool : pools) {
    description_ += "\n" + pool;
  }
}

void HostShare::add_worker(std::string_view description, bool is_earlier) {
  const std::vector<std::string> own = split(description_, '\n');
  const std::vector<std::string> other = split(description, '\n');
  if (other.size() < kFirstPoolLine || other[kHostLine] != own[kHostLine]) {
    return;
  }
  ++processes_;
  if (other[kAllowedCpusLine] == own[kAllowedCpusLine]) {
    ++cpu_sharers_;
    place_among_sharers_ += is_earlier ? 1 : 0;
    cpus_wanted_ += static_cast<int>(leading_number(other[kUsableCpusLine]).value_or(allowed_cpus_));
  }
  for (size_t line = kFirstPoolLine; line < other.size(); ++line) {
    ++other_users_[other[line]];
  }
}

int HostShare::users_of(const std::string& pool) const {
  const auto others = other_users_.find(pool);
  return 1 + (others == other_users_.end() ? 0 : others->second);
}

bool HostShare::has_own_cpu_quota() const {
  return std::ranges::any_of(cpu_quotas(root_),
                             [&](const CpuQuota& quota) { return users_of(quota.pool) == 1; });
}

int HostShare::cpus() const {
  // Where quotas already keep the sharers within the CPUs, even shares would only cut the largest quota.
  double cpus = cpus_wanted_ <= allowed_cpus_ ? allowed_cpus_ : allowed_cpus_ / cpu_sharers_;
  for (const CpuQuota& quota : cpu_quotas(root_)) {
    cpus = std::min(cpus, std::ceil(quota.cores) / users_of(quota.pool));
  }
  return std::max(static_cast<int>(cpus), 1);
}

MemoryBudget HostShare::memory() const {
  std::vector<MemoryBudget> limits = memory_limits(root_);
  for (MemoryBudget& limit : limits) {
    if (const int users = users_of(limit.pool); users > 1) {
      limit.bytes /= users;
      limit.limited_by += formatted(", which {} workers share", users);
    }
  }
  return std::ranges::min(limits, {}, &MemoryBudget::bytes);
}

}  // namespace cnnbench
