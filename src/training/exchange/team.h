#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "cluster/all_reduce.h"
#include "engines/engine.h"

namespace cnnbench::training {

int team_size(cluster::Team team);
int team_rank(cluster::Team team);

// Every replica of the team calls these.
void team_broadcast(cluster::Team team, std::span<std::byte> bytes);  // from rank 0
bool team_any(cluster::Team team, bool mine);

// For an engine that links its devices.
engines::ReplicaGroup replica_group(cluster::Team team);

// Whether any member says so. Every member calls it.
bool any_member(cluster::Transport& group, bool mine);

// A fixed number of members that run at the same time, and may wait for one another. Its threads last as long
// as it does, so that a step starts none. They inherit the CPU affinity of the thread that makes the group.
class ThreadGroup {
 public:
  using Work = std::function<void(int member)>;
  using Abandon = std::function<void(const std::string& reason)>;

  explicit ThreadGroup(int members);

  // Calls `work` for each member, the first on this thread, and returns when all have ended. If any throws,
  // `abandon` is called once, and must make the others end; that first exception is then thrown again.
  void run(const Work& work, const Abandon& abandon);

 private:
  void serve(const std::stop_token& stop, int member);
  void run_member(int member);

  std::mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable ended_;
  int64_t round_ = 0;
  size_t running_ = 0;
  const Work* work_ = nullptr;
  const Abandon* abandon_ = nullptr;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;  // last, so that they end before the rest is destroyed
};

// What the exception that is being handled says.
std::string current_failure();

}  // namespace cnnbench::training
