#pragma once

#include <chrono>
#include <string>

namespace cnnbench::inline base {

// Monotonic wall time since construction.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// The calendar's time, for logs. It can jump, so durations come from a Stopwatch.

double unix_seconds();

std::string utc_timestamp();  // "2018-11-09T17:04:05.123456Z"

}  // namespace cnnbench::inline base
