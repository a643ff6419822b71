#include "base/signals.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>
#include <tuple>

#include "base/clock.h"

namespace cnnbench::inline base {
namespace {

// Handlers may run on any thread, and on two at once.
std::atomic<int> first_stop_signal = 0;
std::array<std::atomic<int64_t>, NSIG> first_arrival_milliseconds{};

StopSignal find_stop_signal(int signal) {
  const auto* found = std::ranges::find(kStopSignals, signal, &StopSignal::number);
  return found == kStopSignals.end() ? StopSignal{} : *found;
}

auto current_handler(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

}  // namespace

std::string_view stop_signal_name(int signal) { return find_stop_signal(signal).name; }

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigset_t handled;
  sigemptyset(&handled);
  for (const StopSignal& signal : kStopSignals) {
    if ((signal.repeat_aborts && handler != exit_on_signal) || current_handler(signal.number) != SIG_IGN) {
      sigaction(signal.number, &action, nullptr);
      sigaddset(&handled, signal.number);
    }
  }
  pthread_sigmask(SIG_UNBLOCK, &handled, nullptr);
}

void exit_on_signal(int signal) {
  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const bool is_second = requested_stop() != 0;
  const std::array parts = {
      part(is_second ? "error: a second signal" : "error: "), part(is_second ? "" : stop_signal_name(signal)),
      part(is_second ? " ended the run before it could save or report.\n" : " ended the command.\n")};
  std::ignore = writev(STDERR_FILENO, parts.data(), parts.size());
  _exit(1);
}

void request_stop(int signal) {
  if (is_abort(signal)) {
    exit_on_signal(signal);
  }
  int none = 0;
  first_stop_signal.compare_exchange_strong(none, signal);
}

bool is_abort(int signal) {
  constexpr int64_t kEchoMilliseconds = 1000;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  int64_t first = 0;
  return !first_arrival_milliseconds[signal].compare_exchange_strong(first, now) &&
         now - first >= kEchoMilliseconds && find_stop_signal(signal).repeat_aborts;
}

int requested_stop() { return first_stop_signal; }

void forget_stop_signals() {
  first_stop_signal = 0;
  std::ranges::fill(first_arrival_milliseconds, 0);
}

bool stop_is_under_way() {
  constexpr double kWaitSeconds = 0.5;
  if (current_handler(SIGTERM) != request_stop) {
    return false;
  }
  for (const Stopwatch waited; requested_stop() == 0 && waited.seconds() < kWaitSeconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return requested_stop() != 0;
}

}  // namespace cnnbench::inline base
