#include "measure/machine.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "support/temporary_folder.h"

namespace cnnbench::measure {
namespace {

TEST(MachineFacts, CountCoresAcrossSocketsAndSkipOfflineCpus) {
  const TemporaryFolder root;
  EXPECT_EQ(describe_machine(root.path()).physical_cores, 0);
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = formatted("sys/devices/system/cpu/cpu{}/", cpu);
    root.write(folder + "topology/thread_siblings_list", formatted("{},{}\n", cpu % 4, cpu % 4 + 4));
    root.write(folder + "topology/physical_package_id", formatted("{}\n", cpu % 2));
    root.write(folder + "cpufreq/scaling_governor", cpu == 5 ? "powersave\n" : "performance\n");
  }
  root.write("sys/devices/system/cpu/cpu8/online", "0\n");
  root.write("sys/devices/system/cpu/cpufreq/boost", "1\n");
  root.write("etc/os-release", "NAME=x\nPRETTY_NAME=\"Some Linux 9\"\n");
  const MachineFacts machine = describe_machine(root.path());
  EXPECT_EQ(formatted("{} {} {} {} {}", machine.sockets, machine.physical_cores, machine.logical_cpus,
                      machine.governor, machine.os),
            "2 4 8 performance,powersave Some Linux 9");
}

TEST(Machine, IsNamedAfterItsFirstProcessor) {
  const TemporaryFolder root;
  EXPECT_EQ(cpu_name(root.path()), "unknown");
  root.write("proc/cpuinfo", "model\t\t: 2\nmodel name\t: Some CPU @ 2.0GHz\nmodel name\t: Another\n");
  EXPECT_EQ(cpu_name(root.path()), "Some CPU @ 2.0GHz");
}

}  // namespace
}  // namespace cnnbench::measure
