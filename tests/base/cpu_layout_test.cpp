#include "base/cpu_layout.h"

#include <gmock/gmock.h>

#include <thread>

#include "base/child_process.h"
#include "base/text.h"
#include "support/temporary_folder.h"

namespace cnnbench::inline base {
namespace {

// Two nodes of three cores. The second thread of core c is CPU c + 6.
class CpuLayout : public testing::Test {
 protected:
  CpuLayout() {
    root_.write("sys/devices/system/cpu/online", "0-11\n");
    root_.write("sys/devices/system/node/online", "0-1\n");
    root_.write("sys/devices/system/node/node0/cpulist", "0-2,6-8\n");
    root_.write("sys/devices/system/node/node1/cpulist", "3-5,9-11\n");
    for (int cpu = 0; cpu < 12; ++cpu) {
      root_.write(formatted("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
                  formatted("{},{}\n", cpu % 6, cpu % 6 + 6));
    }
  }

  std::string shares(int count, const CpuList& allowed = {}) const {
    std::string text;
    for (const CpuList& share :
         share_cpus(numa_nodes(allowed.empty() ? online_cpus(root_.path()) : allowed, root_.path()), count)) {
      text += format_cpus(share) + " ";
    }
    return text;
  }

  TemporaryFolder root_;
};

TEST_F(CpuLayout, GivesWholeNodesThenWholeCoresThenThreads) {
  EXPECT_EQ(shares(1), "0-11 ");
  EXPECT_EQ(shares(2), "0-2,6-8 3-5,9-11 ");
  EXPECT_EQ(shares(3), "0,6 1-2,7-8 3-5,9-11 ");
  EXPECT_EQ(shares(6), "0,6 1,7 2,8 3,9 4,10 5,11 ");
  EXPECT_EQ(shares(12), "0 6 1 7 2 8 3 9 4 10 5 11 ");
}

TEST_F(CpuLayout, KeepsToTheAllowedCpus) {
  EXPECT_EQ(shares(4, {0, 1, 2, 3}), "0 1 2 3 ");
  EXPECT_EQ(shares(3, {4, 5}), "4 5 4 ");
}

TEST_F(CpuLayout, BindsOnlyTheCallingThread) {
  const CpuList before = allowed_cpus();
  std::thread([&] {
    EXPECT_TRUE(bind_thread({before.back()}));
    EXPECT_EQ(allowed_cpus(), CpuList{before.back()});
  }).join();
  EXPECT_EQ(allowed_cpus(), before);
}

TEST(AffinityMask, HoldsCpusBeyondAPlainSet) {
  const CpuList cpus = {0, 63, 1023, 1024, 8191};
  EXPECT_EQ(AffinityMask(cpus).cpus(), cpus);
}

TEST(AffinityMask, BindsAChild) {
  const int cpu = allowed_cpus().back();
  const std::string line = formatted("Cpus_allowed_list:\t{}", cpu);
  EXPECT_TRUE(ChildProcess({"grep", "-qx", line, "/proc/self/status"}, {.cpus = {cpu}}).wait().succeeded());
}

}  // namespace
}  // namespace cnnbench::inline base
