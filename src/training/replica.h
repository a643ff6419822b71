#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "engines/engine.h"
#include "formats/event_file.h"
#include "graph/rate_schedule.h"
#include "training/exchange/exchange.h"
#include "training/step_graph.h"

namespace cnnbench::training {

// The factor that keeps small gradients from vanishing in 16 bits.
struct LossScaler {
  float scale = 1;
  int64_t clean_steps = 0;  // in a row, since the scale last changed

  // For automatic scaling: halves after an overflow, and doubles after `growth_steps` without one.
  void adjust(bool overflowed, int64_t growth_steps);
};

struct ReplicaSetup {
  graph::RateSchedule learning_rate;
  uint64_t dropout_seed = 0;
  Peers peers;
};

struct HistogramOptions {
  bool each_variable = false;  // and not only the one of all gradients
  std::string_view variable_update;
};

// One copy of the network, compiled for one engine, and its place in the training.
class Replica {
 public:
  // `step` and `engine` must outlive it. Without `weights`, it shares those of the engine's other programs.
  Replica(const StepGraph& step, engines::Engine& engine, const engines::WeightSource& weights,
          ReplicaSetup setup);

  // Comes before the first step, once the weights are set. All replicas of a job call it together.
  void start(int64_t global_step, LossScaler scaler);
  // Runs one of a step's batches, and returns when the work is done. The last one ends with the update.
  StepResult run(const input::Batch& batch, int64_t micro_batch);
  // See the functions of these names in Exchange.
  void finish() { exchange_->finish(global_step_); }
  void collect_state() { exchange_->collect_state(global_step_); }

  const StepGraph& step_graph() const { return step_; }
  engines::Program& program() { return *program_; }
  Exchange& exchange() { return *exchange_; }
  int64_t global_step() const { return global_step_; }
  const LossScaler& loss_scaler() const { return scaler_; }

  // Has the next update record histograms of its gradients, which are those of the total loss: unscaled, with
  // the weight decay, and before clipping. take_histograms() returns them, and ends the request.
  void request_histograms(const HistogramOptions& options) { histogram_options_ = options; }
  formats::Summary take_histograms();

  // Makes the program's own run_step() repeat the last batch without changing the weights.
  void stop_learning();

  // The last batch of all replicas as safetensors: the inputs as the network saw them, its output under the
  // name "logits", and the targets.
  static void save_batch(const std::vector<Replica*>& replicas, const std::filesystem::path& file);

 private:
  void feed(const input::Batch& batch, int64_t micro_batch);
  StepResult fetch(const input::Batch& batch);
  UpdateStep update_step() const;
  void add_histograms(GradientUnits units);
  void copy_output(std::span<float> in_file);

  const StepGraph& step_;
  graph::RateSchedule learning_rate_;
  uint64_t dropout_seed_;
  std::unique_ptr<engines::Program> program_;
  std::unique_ptr<Exchange> exchange_;
  LossScaler scaler_;
  int64_t global_step_ = 0;

  bool has_batch_ = false;
  std::vector<std::vector<std::byte>> targets_;  // of the last batch; a graph for inference has none
  std::vector<float> scored_;
  std::optional<HistogramOptions> histogram_options_;
  formats::Summary histograms_;
};

}  // namespace cnnbench::training
