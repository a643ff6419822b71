#include "measure/usage.h"

#include <gmock/gmock.h>

#include <unistd.h>

#include "base/cpu_layout.h"
#include "base/text.h"
#include "support/temporary_folder.h"

namespace cnnbench::measure {
namespace {

TEST(UsageCounters, ShowWhatDisturbedOurCpusAndIgnoreTheOthers) {
  const TemporaryFolder root;
  const int cpu = allowed_cpus().front();
  const auto counters_after = [&](int64_t n) {
    root.write("proc/stat",
               formatted("cpu  9 9 9 9 9 9 9 9\ncpu{} {} 0 {} 5 0 0 0 {} 0 0\ncpu9999 {} 0 0 0\n", cpu,
                         700 * n, 100 * n, 200 * n, 1000 * n));
    root.write(formatted("proc/self/task/{}/schedstat", gettid()),
               formatted("{} {} 1\n", n * 5'000'000'000, n * 2'000'000'000));
    root.write("proc/self/cgroup", "0::/job\n");
    root.write("sys/fs/cgroup/job/cpu.stat", formatted("nr_throttled 9\nthrottled_usec {}\n", n * 1'500'000));
    root.write(formatted("sys/devices/system/cpu/cpu{}/thermal_throttle/core_throttle_count", cpu),
               std::to_string(4 * n));
    root.write("proc/vmstat", formatted("pswpin {}\npswpout {}\n", n, 2 * n));
    UsageCounters counters = read_usage_counters(root.path());
    counters.own_seconds = 5.0 * static_cast<double>(n);
    return counters;
  };
  const UsageCounters nothing = read_usage_counters(root.path());
  EXPECT_FALSE(usage_between(nothing, nothing, 1).others_seconds);

  const UsageCounters first = counters_after(1);
  const Usage usage = usage_between(first, counters_after(2), 10);
  EXPECT_EQ(formatted("{:.1f} {:.1f} {:.1f} {:.1f} {} {}", *usage.others_seconds, *usage.lost_seconds,
                      *usage.stolen_seconds, *usage.throttled_seconds, *usage.thermal_throttle_events,
                      *usage.swapped_pages),
            "3.0 0.5 2.0 1.5 4 3");  // of the 2 s of waiting, 1.5 were the quota's
}

TEST(UsageCounters, BlameOtherLoadForThreadsThatHaveEndedOnlyOnCrowdedCpus) {
  const UsageCounters first{.cpus = {{0, {}}, {1, {}}}};
  const UsageCounters last{
      .own_seconds = 6, .our_cpus = {0, 1}, .cpus = {{0, {.busy = 5}}, {1, {.busy = 5}}}};
  EXPECT_EQ(usage_between(first, last, 5).lost_seconds, 4);
  EXPECT_EQ(usage_between(first, last, 10).lost_seconds, 0);
}

}  // namespace
}  // namespace cnnbench::measure
