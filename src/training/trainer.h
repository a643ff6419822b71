#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "engines/engine.h"
#include "graph/rate_schedule.h"
#include "input/batch.h"
#include "training/logit_scores.h"
#include "training/loss_scaler.h"
#include "training/step_graph.h"
#include "training/weights_record.h"

namespace cnnbench {

struct StepResult {
  float loss = 0;  // 0 when forward only
  LogitScores scores;
  int64_t examples = 0;         // that were scored: all but the padding
  bool skipped_update = false;  // automatic loss scaling met an overflow
};

// Of a step's batches, on one replica or several: the mean loss and all the hits.
StepResult combine(std::span<const StepResult> parts);

// What an update has yet to do to the gradients that it is given.
struct GradientUnits {
  float divisor = 1;
  int64_t decay_count = 1;  // the times that it adds the weight decay
};

using NextBatch = std::function<Batch()>;

// One replica's compiled step, and its place in the rate schedule.
class Trainer {
 public:
  Trainer(Engine& engine, StepGraph step, RateSchedule rate, uint64_t dropout_seed = 0);

  // One of these two, or a checkpoint, comes before the first step.
  void initialize_weights(uint64_t seed, ThreadPool& pool);
  void load_weights(const std::filesystem::path& file);

  // A step of this replica alone. Returns when all of its work is done, the update included.
  StepResult step(const NextBatch& next);

  // One batch of that step. The last ends with the update.
  StepResult run_alone(const Batch& batch, int64_t index);

  // The parts of a step, for those that bring other replicas into it. `index` counts the step's batches.
  // `run_gradients` stands in for the program's own.
  StepResult run_batch(const Batch& batch, int64_t index, const std::function<void()>& run_gradients = {});
  bool overflowed();                         // only with automatic loss scaling
  void show_gradients(GradientUnits units);  // to whoever inspects them
  bool is_inspected() const { return static_cast<bool>(inspect_gradients_); }
  void apply(float divisor);
  void end_step(bool overflowed, int64_t next_global_step);
  // All of those that follow the last batch, when no other replica adds to the gradients.
  void update(bool overflowed);

  float rate_at(int64_t global_step) const { return static_cast<float>(rate_(global_step)); }
  // What makes the mean of this replica's own gradients.
  float own_divisor() const { return scaler_.scale * static_cast<float>(step_.config.batches_per_step); }
  int64_t global_step() const { return global_step_; }
  const LossScaler& loss_scaler() const { return scaler_; }

  // For checkpoints, summaries and traces, which reach the variables and the kernels through these.
  const StepGraph& step_graph() const { return step_; }
  Program& program() { return *program_; }
  void resume_at(int64_t global_step, LossScaler scaler);
  // From now on calls `inspect` before each update, while the gradients can be read. An empty one ends that.
  void inspect_gradients(std::function<void()> inspect) { inspect_gradients_ = std::move(inspect); }
  const GradientUnits& shown_units() const { return shown_units_; }

  // Every variable and optimizer slot, as safetensors.
  void save_weights(const std::filesystem::path& file, const std::optional<WeightsRecord>& record = {});
  // The last step's images as the network saw them, its labels and its logits, as safetensors.
  static void save_batch(const std::vector<Trainer*>& replicas, const std::filesystem::path& file);

 private:
  void write_update_inputs(float divisor);

  StepGraph step_;
  RateSchedule rate_;
  std::unique_ptr<Program> program_;
  uint64_t dropout_seed_;
  LossScaler scaler_;
  std::function<void()> inspect_gradients_;
  GradientUnits shown_units_;
  int64_t global_step_ = 0;
  bool has_images_ = false;
  std::vector<int32_t> labels_;
  std::vector<float> logits_;
};

}  // namespace cnnbench
