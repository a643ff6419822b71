#include "run/interruption.h"

#include <chrono>
#include <thread>

#include "base/clock.h"

namespace cnnbench {

Interruption::Interruption() {
  forget_stop_signals();
  for (size_t index = 0; index < kStopSignals.size(); ++index) {
    sigaction(kStopSignals[index].number, nullptr, &old_actions_[index]);
  }
  handle_stop_signals(request_stop);
}

Interruption::~Interruption() {
  if (requested()) {
    return;  // an echo could still end the process on its way out
  }
  for (size_t index = 0; index < kStopSignals.size(); ++index) {
    sigaction(kStopSignals[index].number, &old_actions_[index], nullptr);
  }
}

std::string_view Interruption::signal_name() {
  return requested() ? stop_signal_name(requested_stop()) : "a signal to another process";
}

void Interruption::sleep(double seconds) {
  // In slices, because the signal may go to another thread.
  for (const Stopwatch slept; slept.seconds() < seconds && !requested();) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace cnnbench
