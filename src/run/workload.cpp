#include "run/workload.h"

#include <algorithm>

#include "base/random.h"
#include "base/resources.h"
#include "run/engine_check.h"
#include "run/interruption.h"
#include "run/kernel_tuning.h"
#include "run/memory_check.h"

namespace cnnbench {
namespace {

Stage make_stage(const StepConfig& step, const Model& model, InputChoice choice) {
  return {.step = step,
          .choice = std::move(choice),
          .shape = {.examples = step.batch_size, .side = model.image_side, .classes = step.classes}};
}

Stage training_stage(const RunConfig& config, int64_t first_global_step) {
  // Or a job that is often restarted would train on the same few examples every time.
  const bool reshuffle = first_global_step > 0 && config.input.kind == InputKind::kFiles;
  const auto seed = static_cast<uint64_t>(config.setup.seed);
  return make_stage(
      config.step, config.model,
      choose_input(config.input, reshuffle ? Random(seed).fork(first_global_step).bits() : seed));
}

Stage evaluation_stage(const RunConfig& config) {
  const StepConfig step{.batch_size = config.evaluation.batch_size.value_or(config.step.batch_size),
                        .classes = config.step.classes,
                        .data_format = config.step.data_format,
                        .forward_only = true};
  InputConfig input = config.input;
  input.pad_passes = config.evaluation.length.passes > 0;
  return make_stage(step, config.model,
                    choose_input(input, static_cast<uint64_t>(config.setup.seed), Split::kValidation));
}

// What a checkpoint or a summary copies out of the engine at one time.
int64_t copied_bytes(const StepGraph& step, const WatchConfig& watch) {
  int64_t largest = 0;
  for (const Variable& variable : step.graph.variables()) {
    largest = std::max(largest, step.graph.type(variable.value).bytes());
  }
  if (!watch.summaries.folder.empty() && watch.summaries.verbosity >= 2) {
    return std::max(2 * largest, step.graph.type(step.images).bytes());
  }
  return watch.checkpoints.train_dir.empty() ? 0 : largest;
}

}  // namespace

Workload::Workload(const RunConfig& config)
    : config_(config), pool_(config.threads), engine_(make_engine(config.engine, pool_)) {}

EngineFacts Workload::engine_facts() {
  std::vector<KernelChoice> kernels;
  for (const std::optional<Stage>* stage : {&training_, &evaluation_}) {
    if (*stage) {
      std::ranges::move(engine_->kernel_choices((*stage)->trainer->step_graph().graph),
                        std::back_inserter(kernels));
    }
  }
  return {.description = engine_->description(),
          .passes = engine_->passes(),
          .threads = config_.threads,
          .measures_kernels = !config_.engine.tuning_folder.empty(),
          .kernels = std::move(kernels)};
}

void Workload::plan(int64_t first_global_step, const Console& console) {
  const Mode mode = config_.setup.mode;
  if (mode != Mode::kEvaluation) {
    training_ = training_stage(config_, first_global_step);
  }
  if (mode == Mode::kEvaluation || mode == Mode::kTrainingAndEvaluation) {
    evaluation_ = evaluation_stage(config_);
  }
  check_memory();
  bool changed = false;
  for (const std::optional<Stage>* stage : {&training_, &evaluation_}) {
    if (*stage && !Interruption::requested()) {
      changed |= tune_kernels(*engine_, build_step_graph(config_.model, (*stage)->step).graph, console);
    }
  }
  if (changed) {
    check_memory();
  }
}

void Workload::open_inputs() {
  if (training_ && evaluation_) {
    // Unusable validation data should show now, not after an epoch. Each evaluation opens it anew.
    evaluation_->choice.open(evaluation_->shape)->next();
  }
  main().input = main().choice.open(main().shape);  // fills during all that follows
}

std::optional<SelfCheck> Workload::check_engine() {
  return cnnbench::check_engine(config_.engine, pool_, config_.step.optimizer.kind);
}

void Workload::compile() {
  for (std::optional<Stage>* stage : {&training_, &evaluation_}) {
    if (*stage) {
      (*stage)->trainer.emplace(*engine_, build_step_graph(config_.model, (*stage)->step), config_.rate,
                                static_cast<uint64_t>(config_.setup.seed));
    }
  }
}

void Workload::close_inputs() {
  for (std::optional<Stage>* stage : {&training_, &evaluation_}) {
    if (*stage) {
      (*stage)->input.reset();
    }
  }
}

void Workload::check_memory() const {
  const MemoryBudget budget = available_memory();
  const std::optional<int64_t>& own_size = config_.evaluation.batch_size;
  const auto total = [&](int64_t training_batch, int64_t evaluation_batch) {
    return kMemoryMarginBytes + (training_ ? stage_bytes(*training_, training_batch, true) : 0) +
           (evaluation_ ? stage_bytes(*evaluation_, evaluation_batch, !training_) : 0);
  };
  BatchShape one_example = (training_ ? training_ : evaluation_)->shape;
  one_example.examples = 1;
  MemoryDemand demand{.least_bytes_per_example = one_example.bytes(), .least_bytes = kMemoryMarginBytes};

  const int64_t batch_size = config_.step.batch_size;
  const bool two_sizes = evaluation_ && own_size;
  if (training_ || !two_sizes) {
    demand.bytes = [&](int64_t trial) { return total(trial, two_sizes ? 1 : trial); };
    require_memory(demand, batch_size, budget);
  }
  if (two_sizes) {
    demand.bytes = [&](int64_t trial) { return total(batch_size, trial); };
    demand.flag = "eval_batch_size";
    require_memory(demand, *own_size, budget);
  }
}

int64_t Workload::stage_bytes(const Stage& stage, int64_t batch_size, bool owns_variables) const {
  StepConfig step = stage.step;
  BatchShape shape = stage.shape;
  step.batch_size = shape.examples = batch_size;
  const StepGraph trial = build_step_graph(config_.model, step);
  const int64_t trainer_bytes = trial.graph.type(trial.logits).bytes();  // its copy, to score
  int64_t bytes = engine_->bytes_needed(trial.graph) + stage.choice.bytes_needed(shape) + trainer_bytes;
  if (owns_variables) {
    return bytes + copied_bytes(trial, config_.watch);
  }
  for (const Variable& variable : trial.graph.variables()) {
    bytes -= trial.graph.type(variable.value).bytes();
  }
  return bytes;
}

}  // namespace cnnbench
