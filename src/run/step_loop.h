#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "measure/statistics.h"
#include "measure/timings.h"
#include "report/console.h"
#include "run/devices.h"
#include "training/replica.h"
#include "training/self_check.h"
#include "training/weights_record.h"

namespace cnnbench::run {

// What a StepLoop runs.
struct LoopPlan {
  std::shared_ptr<const training::Task> task;
  training::StepConfig step;
  input::InputChoice input;
  graph::RateSchedule learning_rate;
  training::UpdateRule update;
  uint64_t seed = 0;                           // of dropout
  bool combines_workers = false;               // a step's result is that of all workers
  std::string_view batch_flag = "batch_size";  // which sets step.batch_size
};

// The replicas of this process, stepping together on one input, and their clocks. Warm-up, training, forward
// passes, evaluation and the convnet timings all run on it. It is set up by plan(), fit_loops(), load() and
// start(), in that order.
class StepLoop {
 public:
  StepLoop(Devices& devices, const Job& job) : devices_(devices), job_(job) {}

  void plan(LoopPlan plan);  // frees whatever it ran before
  // Compiles each replica with its own source of weights, or gives new weights to replicas that exist.
  // Without sources, they share the weights of another loop on the same devices.
  void load(const std::vector<engines::WeightSource>& weights = {});
  void start(int64_t global_step = 0, training::LossScaler scaler = {});

  // A source fills its buffers in the background, so opening it early hides the wait for the first batch.
  void open_input();
  void close_input() { input_.reset(); }  // stops its threads, and frees its buffers
  void hold_input() { input_->hold(); }

  // One step of all replicas. Returns when all of its work is done, the update included.
  measure::TimedStep step();
  const input::Batch& last_batch() const {
    return batch_;
  }  // valid until the next step, while the input is open
  bool has_stepped() const { return has_stepped_; }

  // Steps count from 1 again, and the times below from 0.
  void restart_clocks();
  void exclude(double seconds) { excluded_seconds_ += seconds; }  // a pause between steps
  measure::Timings timings() const;
  double compute_seconds(int replica) const;  // without the waits for input and for other replicas
  // The standard error of the mean time that the replica's compute and the wait for input took in a step.
  double own_standard_error(int replica) const { return clocks_[replica].own_seconds.standard_error(); }

  const LoopPlan& planned() const { return plan_; }
  const training::StepGraph& step_graph() const { return graph_; }
  Devices& devices() const { return devices_; }
  const Job& job() const { return job_; }
  training::Replica& replica(int index = 0) const { return *replicas_[index]; }
  std::vector<training::Replica*> replicas() const;
  bool has_independent_weights() const {
    return plan_.update.kind == training::UpdateRule::Kind::kOwn && !plan_.step.forward_only;
  }
  std::vector<training::Replica*> towers() const;  // the replicas that have weights of their own

  void build_graph() { graph_ = training::build_step_graph(*plan_.task, plan_.step); }  // for fit_loops()

  std::optional<training::WeightsRecord> record;  // is saved with the weights

 private:
  struct Clock {
    double busy_seconds = 0;
    double counted_seconds = 0;  // the part of compute_seconds() that is in own_seconds
    measure::RunningMean own_seconds;
  };

  int64_t examples() const { return plan_.step.batch_size * devices_.size(); }
  measure::TimedStep count_step(const training::StepResult& result, double seconds,
                                double input_wait_seconds);

  Devices& devices_;
  const Job& job_;
  LoopPlan plan_;
  training::StepGraph graph_;
  std::unique_ptr<input::BatchSource> input_;
  input::Batch batch_;
  std::vector<std::unique_ptr<training::Replica>> replicas_;
  std::vector<Clock> clocks_;
  measure::Timings timings_;
  Stopwatch since_restart_;
  double excluded_seconds_ = 0;
  bool has_stepped_ = false;
};

// What checkpoints, summaries or other replicas copy out of an engine at one time.
enum class HostCopies : uint8_t { kNone, kOneVariable, kForSummaries };

// Builds the graphs of loops that share their devices and their variables, and autotunes the kernels. Throws
// a RunError that names the largest batch that fits, unless all fit in memory together.
void fit_loops(std::span<StepLoop* const> loops, HostCopies copies, const report::Console& console);

// Runs the self-check for those loops on every device, and returns the worst result.
std::optional<training::SelfCheck> check_engines(std::span<StepLoop* const> loops);

}  // namespace cnnbench::run
