#include "training/exchange/team.h"

#include <algorithm>
#include <new>
#include <utility>

#include "cluster/collectives.h"

namespace cnnbench::training {

int team_size(cluster::Team team) {
  return team.replicas->size() * (team.processes == nullptr ? 1 : team.processes->size());
}

int team_rank(cluster::Team team) {
  return team.replicas->size() * (team.processes == nullptr ? 0 : team.processes->rank()) +
         team.replicas->rank();
}

void team_broadcast(cluster::Team team, std::span<std::byte> bytes) {
  if (team.processes != nullptr && team.replicas->rank() == 0) {
    cluster::broadcast(*team.processes, bytes);
  }
  cluster::broadcast(*team.replicas, bytes);
}

bool team_any(cluster::Team team, bool mine) {
  bool any = any_member(*team.replicas, mine);
  if (team.processes == nullptr) {
    return any;
  }
  if (team.replicas->rank() == 0) {
    any = any_member(*team.processes, any);
  }
  return any_member(*team.replicas, any);
}

engines::ReplicaGroup replica_group(cluster::Team team) {
  return {.rank = team_rank(team),
          .size = team_size(team),
          .broadcast = [team](std::span<std::byte> bytes) { team_broadcast(team, bytes); },
          .check =
              [team] {
                if (team.processes != nullptr) {
                  team.processes->check();
                }
                team.replicas->check();
              }};
}

bool any_member(cluster::Transport& group, bool mine) {
  return std::ranges::count(cluster::all_gather(group, mine ? "y" : ""), "y") > 0;
}

ThreadGroup::ThreadGroup(int members) {
  for (int member = 1; member < members; ++member) {
    threads_.emplace_back([this, member](const std::stop_token& stop) { serve(stop, member); });
  }
}

void ThreadGroup::run(const Work& work, const Abandon& abandon) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  abandon_ = &abandon;
  running_ = threads_.size();
  ++round_;
  lock.unlock();
  started_.notify_all();
  run_member(0);
  lock.lock();
  ended_.wait(lock, [&] { return running_ == 0; });
  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadGroup::serve(const std::stop_token& stop, int member) {
  std::unique_lock lock(mutex_);
  for (int64_t served = 0; started_.wait(lock, stop, [&] { return round_ > served; }); ++served) {
    lock.unlock();
    run_member(member);
    lock.lock();
    if (--running_ == 0) {
      ended_.notify_one();
    }
  }
}

void ThreadGroup::run_member(int member) {
  try {
    (*work_)(member);
  } catch (...) {
    std::unique_lock lock(mutex_);
    if (!failure_) {
      failure_ = std::current_exception();
      lock.unlock();
      (*abandon_)(current_failure());
    }
  }
}

std::string current_failure() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "a library failed without saying why";
  }
}

}  // namespace cnnbench::training
