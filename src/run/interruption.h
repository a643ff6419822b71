#pragma once

#include <csignal>
#include <string_view>

namespace cnnbench {

// While it lives, SIGINT and SIGTERM only ask the run to stop. Another one, a second or more after the first,
// ends the process at once with status 1. Sooner ones are echoes: `timeout` and launchers signal both the
// process and its group.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static bool requested();
  static std::string_view signal_name();  // of the request

  // Returns early if a stop is requested.
  static void sleep(double seconds);

 private:
  struct sigaction old_interrupt_{};
  struct sigaction old_terminate_{};
};

}  // namespace cnnbench
