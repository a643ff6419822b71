#include "base/affinity.h"

namespace cnnbench {

AffinityMask::AffinityMask(const std::vector<int>& cpus) {
  for (const int cpu : cpus) {
    CPU_SET_S(cpu, sizeof sets_, sets_.data());
  }
}

AffinityMask AffinityMask::of_thread(int thread_id) {
  AffinityMask mask;
  sched_getaffinity(thread_id, sizeof mask.sets_, mask.sets_.data());
  return mask;
}

std::vector<int> AffinityMask::cpus() const {
  std::vector<int> cpus;
  for (int cpu = 0, count = CPU_COUNT_S(sizeof sets_, sets_.data()); std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets_, sets_.data())) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

bool AffinityMask::apply() const { return sched_setaffinity(0, sizeof sets_, sets_.data()) == 0; }

}  // namespace cnnbench
