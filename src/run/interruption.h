#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <string_view>

#include "base/signals.h"

namespace cnnbench::run {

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

// When a rank dies or fails, or mpirun itself gets a signal, mpirun kills the process group of every rank:
// Open MPI's 250 ms after a SIGTERM, and MPICH's at once. No checkpoint can be written in that time. So a
// rank with work to lose does it in a child that has a process group of its own, and the process that mpirun
// started only stands in for it. The stand-in passes signals on to the worker, and ends as the worker does.
// mpirun still waits for the worker, which holds the rank's standard output open.

// Makes a stand-in kill its worker. Open MPI forwards this signal, and it ends any other rank without a core.
inline constexpr int kKillRankSignal = SIGVTALRM;

// Returns in the worker. Call it while the process has one thread, and before it touches a GPU.
void fork_behind_stand_in();

// While it lives, the death of the stand-in calls `handler`, on another thread. Otherwise the worker then
// gets a SIGTERM. Without a stand-in it does nothing.
class OrphanHandler {
 public:
  explicit OrphanHandler(std::function<void()> handler);
  ~OrphanHandler();
  OrphanHandler(const OrphanHandler&) = delete;
  OrphanHandler& operator=(const OrphanHandler&) = delete;
};

}  // namespace cnnbench::run
