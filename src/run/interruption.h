#pragma once

#include <array>
#include <csignal>
#include <string_view>

#include "base/signals.h"

namespace cnnbench {

// While it lives, the signals of kStopSignals only ask the run to stop. The same SIGINT, SIGTERM or SIGQUIT
// again, a second or more later, ends the process at once with status 1.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static bool requested() { return requested_stop() != 0; }
  static std::string_view signal_name();  // of the request

  // Returns early if a stop is requested.
  static void sleep(double seconds);

 private:
  std::array<struct sigaction, kStopSignals.size()> old_actions_{};
};

}  // namespace cnnbench
