#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "measure/statistics.h"
#include "run/input_choice.h"
#include "run/replicas.h"
#include "training/updates/updater.h"

namespace cnnbench {

// A network compiled for each replica of this process, and the batches that feed them.
class Stage {
 public:
  Stage(const RunConfig& config, Replicas& replicas, const StepConfig& step_config, InputChoice input_choice);

  void compile(const Job& job);

  // A step of all replicas. Returns when all of its work is done, the update included.
  StepResult run_step(const NextBatch& next);

  // The replicas that have weights of their own.
  std::vector<Trainer*> towers() const;
  bool has_independent_weights() const {
    return config_.update.kind == UpdateRule::Kind::kOwn && !step.forward_only;
  }

  // These are the chief's.
  void collect_state() { updater(0).collect_state(); }
  void save_batch(const std::filesystem::path& file) const { Trainer::save_batch(trainers, file); }

  Updater& updater(int replica) { return *replica_steps_[replica].updater; }
  // Since restart_clocks(), without the waits.
  double compute_seconds(int replica) const;
  // Of the mean that its own work and the wait for input took in a step, since then.
  double own_standard_error(int replica) const {
    return replica_steps_[replica].own_seconds.standard_error();
  }
  void restart_clocks();

  StepConfig step;
  InputChoice choice;
  BatchShape shape;  // of all replicas' rows together
  std::unique_ptr<BatchSource> input;
  std::vector<Trainer*> trainers;       // once compiled
  Trainer* trainer = nullptr;           // the first
  std::optional<WeightsRecord> record;  // is saved with the weights

 private:
  struct ReplicaStep {
    std::unique_ptr<Trainer> trainer;
    std::unique_ptr<Updater> updater;
    double busy_seconds = 0;
    double counted_seconds = 0;  // the part of compute_seconds() that is in own_seconds
    RunningMean own_seconds;
  };

  std::unique_ptr<Updater> make_updater(int replica, const Job& job);
  void count_own_seconds(double input_wait_seconds);

  const RunConfig& config_;
  Replicas& replicas_;
  std::vector<ReplicaStep> replica_steps_;
};

}  // namespace cnnbench
