#include "run/watchdog.h"

#include <unistd.h>

#include <chrono>

#include "base/clock.h"
#include "base/format.h"
#include "run/interruption.h"

namespace cnnbench {

Watchdog::Watchdog(const Console& console)
    : console_(console), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::report_failure(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure_.value_or(reason);
}

void Watchdog::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Stopwatch since_all_was_well;
  while (
      !sleep_.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); })) {
    if (!joined_ && Interruption::requested()) {
      console_.error(
          formatted("{} ended the wait for the job's other processes.", Interruption::signal_name()));
      _exit(1);
    }
    if (!failure_) {
      since_all_was_well = {};
    } else if (since_all_was_well.seconds() > kGraceSeconds + extension_seconds_) {
      console_.error(*failure_);
      _exit(1);
    }
  }
}

}  // namespace cnnbench
