#pragma once

#include <sched.h>

#include <array>
#include <vector>

namespace cnnbench {

// A set of logical CPUs, as the kernel takes it. A plain cpu_set_t ends at 1024.
class AffinityMask {
 public:
  static constexpr int kMostCpus = 8192;  // the kernel's own limit

  explicit AffinityMask(const std::vector<int>& cpus);

  // 0 is the caller. Empty if the thread has ended.
  static AffinityMask of_thread(int thread_id);

  std::vector<int> cpus() const;
  // Binds the calling thread, and returns whether the kernel agreed. Safe between fork and exec.
  bool apply() const;

 private:
  AffinityMask() = default;

  std::array<cpu_set_t, kMostCpus / CPU_SETSIZE> sets_{};
};

}  // namespace cnnbench
