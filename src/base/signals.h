#pragma once

#include <array>
#include <csignal>
#include <string_view>

namespace cnnbench::inline base {

struct StopSignal {
  int number = 0;
  std::string_view name;
  // People send it again when the first was too slow for them. Schedulers follow one signal with another
  // kind, as LSF does SIGINT with SIGTERM, and the kernel repeats SIGXCPU every second.
  bool repeat_aborts = false;
};

// The signals with which terminals, schedulers and init systems ask a program to end.
inline constexpr std::array<StopSignal, 9> kStopSignals = {{{SIGINT, "SIGINT", true},
                                                            {SIGTERM, "SIGTERM", true},
                                                            {SIGQUIT, "SIGQUIT", true},
                                                            {SIGHUP, "SIGHUP"},
                                                            {SIGUSR1, "SIGUSR1"},
                                                            {SIGUSR2, "SIGUSR2"},
                                                            {SIGXCPU, "SIGXCPU"},
                                                            {SIGALRM, "SIGALRM"},
                                                            {SIGPWR, "SIGPWR"}}};

// Empty unless it is one of kStopSignals. Safe in a signal handler.
std::string_view stop_signal_name(int signal);

// Sets the handler of all stop signals, and unblocks them. One that was ignored, as SIGHUP is under nohup,
// stays so. A script ignores SIGINT and SIGQUIT in all that it starts with `&`, so a handler that stops in
// good order gets those and SIGTERM regardless.
void handle_stop_signals(void (*handler)(int));

// Handlers for handle_stop_signals().

// Ends the process with a message and status 1.
void exit_on_signal(int signal);
// Records the first signal for requested_stop(). Calls exit_on_signal() if is_abort().
void request_stop(int signal);

// Counts the signal, and returns whether it repeats an earlier one in order to abort. A repeat within a
// second is only an echo: `timeout` and launchers signal both a process and its group.
bool is_abort(int signal);

// The first signal since forget_stop_signals(), or 0.
int requested_stop();
void forget_stop_signals();

// For a write that has failed. A terminal that closes, or a pipe's reader that Ctrl-C ends, may be gone just
// before the signal arrives, so this waits a moment if request_stop() is the handler.
bool stop_is_under_way();

}  // namespace cnnbench::inline base
