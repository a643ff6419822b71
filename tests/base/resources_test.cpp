#include "base/resources.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <cstring>
#include <thread>

#include "base/arena.h"
#include "base/error.h"
#include "support/temporary_folder.h"

namespace cnnbench {
namespace {

TEST(UsableCpus, FollowsTheAffinityMask) {
  const TemporaryFolder root;
  std::thread([&] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(usable_cpus(root.path()), 1);
  }).join();
}

TEST(UsableCpus, FollowsTheQuotaOfAnAncestorCgroup) {
  const TemporaryFolder root;
  const int all = usable_cpus(root.path());
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cpus(root.path()), all);
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(usable_cpus(root.path()), std::min(all, 2));
  root.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cpus(root.path()), 1);
}

TEST(UsableCpus, ReadsVersion1InAContainer) {
  const TemporaryFolder root;
  const int all = usable_cpus(root.path());
  root.write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/docker/0123\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cpus(root.path()), all);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_cpus(root.path()), 1);
}

TEST(AvailableMemory, IsTheTightestLimitAndCountsThePageCacheAsFree) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:    5000 kB\n");
  root.write("proc/self/cgroup", "5:memory:/old\n0::/new\n");
  root.write("sys/fs/cgroup/new/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 5000 * 1024);

  root.write("sys/fs/cgroup/new/memory.max", "1000000\n");
  root.write("sys/fs/cgroup/new/memory.current", "700000\n");
  root.write("sys/fs/cgroup/new/memory.stat", "anon 200000\ninactive_file 400000\nactive_file 100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 800000);
  EXPECT_EQ(available_memory(root.path()).limited_by, "the cgroup's memory limit");

  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "600000\n");
  root.write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "300000\n");
  root.write("sys/fs/cgroup/memory/old/memory.stat", "inactive_file 1\ntotal_inactive_file 100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 400000);
}

TEST(Arena, BecomesResidentWhenTouchedAndRefusesTheImpossible) {
  constexpr int64_t kBytes = 64 << 20;
  const Arena arena(kBytes);
  std::memset(arena.data(), 1, kBytes);
  EXPECT_GE(peak_resident_bytes(), kBytes);
  EXPECT_THROW(Arena(int64_t{1} << 60), RunError);
}

}  // namespace
}  // namespace cnnbench
