#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "base/clock.h"
#include "measure/usage.h"

namespace cnnbench {

// The kernel's counters at one moment. Times are in seconds.
struct UsageCounters {
  struct Thread {
    bool is_input = false;
    double running = 0;
    double waiting = 0;  // for a CPU
  };
  struct Cpu {
    double busy = 0;
    double stolen = 0;
  };

  double own_seconds = 0;
  int64_t major_faults = 0;
  std::set<int64_t> our_cpus;
  std::map<int64_t, Thread> threads;
  std::map<int64_t, Cpu> cpus;
  std::optional<double> throttled_seconds;
  std::optional<double> cpu_quota;  // in cores
  std::optional<int64_t> thermal_throttle_events;
  std::optional<int64_t> swapped_pages;
};

// `root` stands for "/", so that tests can lay out /proc and /sys themselves.
UsageCounters read_usage_counters(const std::filesystem::path& root = "/");

Usage usage_between(const UsageCounters& first, const UsageCounters& last, double seconds);

// Measures from its construction. It has no thread, and reads files only at both ends.
class UsageMeter {
 public:
  // Call it often, for Usage::most_cores. Mostly it only looks at the clock.
  void sample();
  Usage finish() const;

 private:
  UsageCounters first_ = read_usage_counters();
  Stopwatch whole_;
  Stopwatch since_sample_;
  double own_seconds_at_sample_ = first_.own_seconds;
  double most_cores_ = 0;
};

}  // namespace cnnbench
