#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/cpu_layout.h"
#include "engines/registry.h"
#include "measure/warning.h"
#include "run/job.h"
#include "run/run_config.h"

namespace cnnbench {

// The replicas of this process, each with its own CPUs or GPU, threads and engine.
class Replicas {
 public:
  // If a single replica has to share the process's CPUs with other workers, this binds the calling thread.
  Replicas(const RunConfig& config, const Job& job);

  int size() const { return static_cast<int>(replicas_.size()); }
  const std::optional<Warning>& crowding() const { return crowding_; }

  // Calls `work` for all replicas at once, each on its own CPUs. If one throws, the others' exchanges fail.
  void each(const std::function<void(int replica)>& work);
  void on(int replica, const std::function<void()>& work);
  void check_job() const { job_.check(); }

  // An engine is made on first use, so that later ones find the kernels that the first has measured.
  Engine& engine(int replica);
  const EngineConfig& engine_config(int replica) const { return replicas_[replica].config; }
  ThreadPool& pool(int replica) { return *replicas_[replica].pool; }
  Team team(int replica) const { return {.replicas = group_[replica].get(), .processes = job_.workers()}; }
  std::string name(int replica) const;
  std::string place(int replica) const;

 private:
  struct Replica {
    EngineConfig config;
    CpuList cpus;  // empty: not bound
    std::unique_ptr<ThreadPool> pool;
    std::unique_ptr<Engine> engine;
  };

  std::vector<int> share_out_cpus(const RunConfig& config);

  const Job& job_;
  std::vector<std::unique_ptr<Transport>> group_;
  std::vector<Replica> replicas_;
  std::optional<Warning> crowding_;
};

}  // namespace cnnbench
