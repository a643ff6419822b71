#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "report/console.h"

namespace cnnbench {

// Ends the process when its job has failed but it does not notice, being deep in a step or in a library.
class Watchdog {
 public:
  // What a process has to notice the failure and to leave in good order.
  static constexpr double kGraceSeconds = 10;

  explicit Watchdog(const Console& console);

  void report_failure(const std::string& reason);
  // For a process with a step to finish or a checkpoint to write. Each call replaces the last.
  void extend_grace(double seconds) { extension_seconds_ = seconds; }
  // Until then, an interruption ends the process at once: it has nothing to save, and nobody to tell.
  void report_joined() { joined_ = true; }

 private:
  void watch(const std::stop_token& stop);

  const Console& console_;
  std::atomic<bool> joined_ = false;
  std::atomic<double> extension_seconds_ = 0;
  std::mutex mutex_;
  std::condition_variable_any sleep_;
  std::optional<std::string> failure_;
  std::jthread thread_;
};

}  // namespace cnnbench
