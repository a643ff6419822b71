#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/thread_pool.h"
#include "engines/engine.h"
#include "measure/result.h"
#include "report/console.h"
#include "run/run_config.h"
#include "training/trainer.h"

namespace cnnbench {

// A compiled network and the batches that feed it.
struct Stage {
  StepConfig step;
  InputChoice choice;
  BatchShape shape;
  std::unique_ptr<BatchSource> input;
  std::optional<Trainer> trainer;
};

// The engine and what runs on it: a stage for training or forward passes, one for evaluation, or both. They
// share their variables.
class Workload {
 public:
  explicit Workload(const RunConfig& config);

  ThreadPool& pool() { return pool_; }

  // These four come in this order. The first throws a RunError unless all stages fit in memory together.
  void plan(int64_t first_global_step, const Console& console);
  void open_inputs();
  std::optional<SelfCheck> check_engine();
  void compile();

  EngineFacts engine_facts();  // once compiled

  // The one whose steps the run reports.
  Stage& main() { return training_ ? *training_ : *evaluation_; }
  // Null unless the run evaluates.
  Stage* evaluation() { return evaluation_ ? &*evaluation_ : nullptr; }

  // Stops their threads, and frees their buffers.
  void close_inputs();

 private:
  void check_memory() const;
  int64_t stage_bytes(const Stage& stage, int64_t batch_size, bool owns_variables) const;

  const RunConfig& config_;
  ThreadPool pool_;
  std::unique_ptr<Engine> engine_;
  std::optional<Stage> training_;
  std::optional<Stage> evaluation_;
};

}  // namespace cnnbench
