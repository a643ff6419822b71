#include "run/interruption.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/kernel_files.h"
#include "base/signals.h"
#include "base/text.h"

namespace cnnbench::run {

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

namespace {

pid_t worker_pid = 0;
// Each byte is a signal for the worker, and the end of the pipe is the stand-in's death.
int pipe_to_worker = -1;

struct OrphanPlan {
  std::mutex mutex;
  std::function<void()> handler;
};

OrphanPlan& orphan_plan() {
  static auto* const plan = new OrphanPlan;  // its thread outlives the destructors of statics
  return *plan;
}

[[noreturn]] void stand_in() {
  handle_stop_signals([](int signal) {
    const auto byte = static_cast<char>(signal);
    std::ignore = write(pipe_to_worker, &byte, 1);
  });
  std::signal(kKillRankSignal, [](int) { kill(worker_pid, SIGKILL); });
  int status = 0;
  while (waitpid(worker_pid, &status, WUNTRACED) == worker_pid) {
    if (WIFEXITED(status)) {
      _exit(WEXITSTATUS(status));
    }
    if (WIFSIGNALED(status)) {  // the launcher is to name the signal, and the worker's core file is to stay
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      std::signal(WTERMSIG(status), SIG_DFL);
      raise(WTERMSIG(status));
    } else if (WSTOPSIG(status) == SIGTSTP) {  // it stopped because this process had, which runs again
      kill(worker_pid, SIGCONT);
    }
  }
  _exit(1);
}

bool is_suspended(pid_t process) {
  return kernel_text(formatted("/proc/{}/stat", process)).find(") T ") != std::string::npos;
}

// A launcher's SIGTERM may follow a scheduler's after any time, and is no request to abort the save.
void signal_self(int signal) {
  if (signal != SIGTERM || requested_stop() == 0) {
    kill(getpid(), signal);
  }
}

void follow_stand_in(pid_t stand_in_pid, int pipe) {
  constexpr int kWatchMilliseconds = 500;
  for (pollfd news{.fd = pipe, .events = POLLIN};;) {
    if (char signal = 0; poll(&news, 1, kWatchMilliseconds) <= 0) {
      if (is_suspended(stand_in_pid)) {  // as by Ctrl-Z, which reaches only the stand-in's group
        raise(SIGTSTP);
      }
    } else if (read(pipe, &signal, 1) == 1) {
      signal_self(signal);
    } else {
      break;
    }
  }
  OrphanPlan& plan = orphan_plan();
  const std::scoped_lock lock(plan.mutex);
  plan.handler ? plan.handler() : signal_self(SIGTERM);
}

}  // namespace

void fork_behind_stand_in() {
  const pid_t stand_in_pid = getpid();
  std::array<int, 2> ends{};
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the kernel keeps no exit status
  std::fflush(nullptr);
  if (pipe2(ends.data(), O_CLOEXEC) != 0 || (worker_pid = fork()) < 0) {
    throw RunError(formatted("this rank cannot start its worker process: {}. Raise ulimit -u or -n.",
                             describe_errno(errno)));
  }
  if (worker_pid > 0) {
    close(ends[0]);
    pipe_to_worker = ends[1];
    stand_in();
  }
  close(ends[1]);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGCONT);  // a suspended worker would never notice
  std::signal(SIGTSTP, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);  // its group is in the terminal's background, but may write to it
  std::thread(follow_stand_in, stand_in_pid, ends[0]).detach();
}

OrphanHandler::OrphanHandler(std::function<void()> handler) {
  const std::scoped_lock lock(orphan_plan().mutex);
  orphan_plan().handler = std::move(handler);
}

OrphanHandler::~OrphanHandler() {
  const std::scoped_lock lock(orphan_plan().mutex);
  orphan_plan().handler = nullptr;
}

}  // namespace cnnbench::run
