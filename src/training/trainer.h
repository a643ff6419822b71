#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "engines/engine.h"
#include "graph/rate_schedule.h"
#include "input/batch.h"
#include "training/logit_scores.h"
#include "training/loss_scaler.h"
#include "training/step_graph.h"

namespace cnnbench {

struct StepResult {
  float loss = 0;  // 0 when forward only
  LogitScores scores;
  int64_t examples = 0;         // that were scored: all but the padding
  bool skipped_update = false;  // automatic loss scaling met an overflow
};

using NextBatch = std::function<Batch()>;

// One replica's compiled step, and its place in the rate schedule.
class Trainer {
 public:
  Trainer(Engine& engine, StepGraph step, RateSchedule rate, uint64_t dropout_seed = 0);

  // One of these two, or a checkpoint, comes before the first step.
  void initialize_weights(uint64_t seed, ThreadPool& pool);
  void load_weights(const std::filesystem::path& file);

  // Returns when all of the step's work is done, the update included. Of several batches, the result has the
  // mean loss and all the hits.
  StepResult step(const NextBatch& next);
  int64_t global_step() const { return global_step_; }
  const LossScaler& loss_scaler() const { return scaler_; }

  // For checkpoints, summaries and traces, which reach the variables and the kernels through these.
  const StepGraph& step_graph() const { return step_; }
  Program& program() { return *program_; }
  void resume_at(int64_t global_step, LossScaler scaler);
  // From now on calls `inspect` before each update, while the gradients can be read. An empty one ends that.
  void inspect_gradients(std::function<void()> inspect) { inspect_gradients_ = std::move(inspect); }
  // What those gradients have yet to be divided by.
  float gradient_divisor() const { return scaler_.scale * static_cast<float>(step_.config.batches_per_step); }

  // Every variable and optimizer slot, as safetensors.
  void save_weights(const std::filesystem::path& file);
  // The last step's images as the network saw them, its labels and its logits, as safetensors.
  void save_batch(const std::filesystem::path& file);

 private:
  StepResult run_batch(const Batch& batch, int64_t index);
  bool update(const StepGraph::Training& training);

  StepGraph step_;
  RateSchedule rate_;
  std::unique_ptr<Program> program_;
  uint64_t dropout_seed_;
  LossScaler scaler_;
  std::function<void()> inspect_gradients_;
  int64_t global_step_ = 0;
  bool has_images_ = false;
  std::vector<int32_t> labels_;
  std::vector<float> logits_;
};

}  // namespace cnnbench
