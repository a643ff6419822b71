#include "run/workload.h"

#include <algorithm>

#include "base/random.h"
#include "base/resources.h"
#include "run/engine_check.h"
#include "run/interruption.h"
#include "run/kernel_tuning.h"
#include "run/memory_check.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

InputChoice training_input(const RunConfig& config, int64_t first_global_step) {
  // Or a job that is often restarted would train on the same few examples every time.
  const bool reshuffle = first_global_step > 0 && config.input.kind == InputKind::kFiles;
  const auto seed = static_cast<uint64_t>(config.setup.seed);
  return choose_input(config.input, reshuffle ? Random(seed).fork(first_global_step).bits() : seed);
}

StepConfig evaluation_step(const RunConfig& config) {
  return {.batch_size = config.evaluation.batch_size.value_or(config.step.batch_size),
          .classes = config.step.classes,
          .data_format = config.step.data_format,
          .forward_only = true};
}

InputChoice evaluation_input(const RunConfig& config) {
  InputConfig input = config.input;
  input.pad_passes = config.evaluation.length.passes > 0;
  return choose_input(input, static_cast<uint64_t>(config.setup.seed), Split::kValidation);
}

// What a checkpoint, a summary or another replica copies out of the engine at one time.
int64_t copied_bytes(const StepGraph& step, const RunConfig& config) {
  const WatchConfig& watch = config.watch;
  const int64_t largest = largest_variable_bytes(step.graph);
  if (!watch.summaries.folder.empty() && watch.summaries.verbosity >= 2) {
    return std::max(2 * largest, step.graph.type(step.images).bytes());
  }
  return watch.checkpoints.train_dir.empty() && config.replicas == 1 && config.job.is_alone() ? 0 : largest;
}

// What one replica's updater keeps: at most this many copies of the weights, buffers included.
int64_t updater_bytes(const StepGraph& step, const UpdateRule& rule) {
  if (!step.training || rule.kind == UpdateRule::Kind::kOwn) {
    return 0;
  }
  int64_t weights = 0;
  for (const StepGraph::Trainable& trainable : step.training->trainables) {
    weights += step.graph.type(trainable.gradient).bytes();
  }
  const int64_t for_lag = rule.lag == UpdateRule::Lag::kStaged    ? 3
                          : rule.lag == UpdateRule::Lag::kRelaxed ? 1
                                                                  : 0;
  return weights * ((rule.kind == UpdateRule::Kind::kServers ? 2 : 1) + for_lag);
}

}  // namespace

Workload::Workload(const RunConfig& config, const Job& job)
    : config_(config), job_(job), replicas_(config, job) {}

std::vector<Stage*> Workload::stages() {
  std::vector<Stage*> present;
  for (std::optional<Stage>* stage : {&training_, &evaluation_}) {
    if (*stage) {
      present.push_back(&**stage);
    }
  }
  return present;
}

EngineFacts Workload::engine_facts() {
  const Engine& engine = replicas_.engine(0);
  std::vector<KernelChoice> kernels;
  for (const Stage* stage : stages()) {
    std::ranges::move(engine.kernel_choices(stage->trainer->step_graph().graph), std::back_inserter(kernels));
  }
  return {.description = engine.description(),
          .passes = engine.passes(),
          .threads = pool().threads(),
          .measures_kernels = !config_.engine.tuning_folder.empty(),
          .kernels = std::move(kernels)};
}

void Workload::plan(int64_t first_global_step, const Console& console) {
  const Mode mode = config_.setup.mode;
  require_abilities(config_.engine, mode != Mode::kEvaluation && mode != Mode::kForwardOnly);
  if (mode != Mode::kEvaluation) {
    training_.emplace(config_, replicas_, config_.step, training_input(config_, first_global_step));
  }
  if (mode == Mode::kEvaluation || mode == Mode::kTrainingAndEvaluation) {
    evaluation_.emplace(config_, replicas_, evaluation_step(config_), evaluation_input(config_));
  }
  const auto tune = [&](int replica) {
    bool changed = false;
    for (const Stage* stage : stages()) {
      changed |= !Interruption::requested() &&
                 tune_kernels(replicas_.engine(replica), build_step_graph(config_.model, stage->step).graph,
                              console);
    }
    return changed;
  };
  replicas_.on(0, [&] {
    check_memory();
    if (tune(0)) {
      check_memory();
    }
  });
  replicas_.each([&](int replica) {
    if (replica > 0) {
      tune(replica);
    }
  });
}

void Workload::open_inputs() {
  if (training_ && evaluation_) {
    // Unusable validation data should show now, not after an epoch. Each evaluation opens it anew.
    evaluation_->choice.open(evaluation_->shape)->next();
  }
  main().input = main().choice.open(main().shape);  // fills during all that follows
}

std::optional<SelfCheck> Workload::check_engine() {
  std::vector<Graph> graphs;
  for (const Stage* stage : stages()) {
    StepConfig step = stage->step;
    step.batch_size = 1;
    graphs.push_back(build_step_graph(config_.model, step).graph);
  }
  std::vector<std::optional<SelfCheck>> checks(replicas_.size());
  replicas_.each([&](int replica) {
    checks[replica] =
        cnnbench::check_engine(replicas_.engine_config(replica), replicas_.pool(replica), graphs);
  });
  return std::ranges::max(checks, {}, [](const auto& check) { return check ? check->worst_error : 0; });
}

void Workload::compile() {
  for (Stage* stage : stages()) {
    stage->compile(job_);
  }
}

void Workload::close_inputs() {
  for (Stage* stage : stages()) {
    stage->input.reset();
  }
}

void Workload::check_memory() {
  const MemoryBudget host = job_.host().memory();
  const auto total = [&](int64_t training_batch, int64_t evaluation_batch) {
    const Bytes training = training_ ? stage_bytes(*training_, training_batch, true) : Bytes();
    const Bytes evaluation = evaluation_ ? stage_bytes(*evaluation_, evaluation_batch, !training_) : Bytes();
    return Bytes{.of_engine = training.of_engine + evaluation.of_engine,
                 .other = kMemoryMarginBytes + training.other + evaluation.other};
  };
  BatchShape one_example = main().shape;
  one_example.examples = 1;

  const auto require = [&](const MemoryBudget& budget, const std::function<int64_t(Bytes)>& part) {
    MemoryDemand demand{.least_bytes_per_example = one_example.bytes(), .least_bytes = kMemoryMarginBytes};
    const int64_t batch_size = config_.step.batch_size;
    const std::optional<int64_t>& own_size = config_.evaluation.batch_size;
    const bool two_sizes = evaluation_ && own_size;
    if (training_ || !two_sizes) {
      demand.bytes = [&](int64_t trial) { return part(total(trial, two_sizes ? 1 : trial)); };
      require_memory(demand, batch_size, budget);
    }
    if (two_sizes) {
      demand.bytes = [&](int64_t trial) { return part(total(batch_size, trial)); };
      demand.flag = "eval_batch_size";
      require_memory(demand, *own_size, budget);
    }
  };
  const std::optional<int64_t> device = replicas_.engine(0).free_device_bytes();
  if (device) {
    require({.bytes = *device, .limited_by = "the GPU's free memory"},
            [](Bytes bytes) { return bytes.of_engine; });
  }
  require(host, [&](Bytes bytes) { return bytes.other + (device ? 0 : bytes.of_engine * replicas_.size()); });
}

Workload::Bytes Workload::stage_bytes(const Stage& stage, int64_t batch_size, bool owns_variables) {
  StepConfig step = stage.step;
  BatchShape shape = stage.shape;
  step.batch_size = batch_size;
  shape.examples = batch_size * replicas_.size();
  const StepGraph trial = build_step_graph(config_.model, step);
  const int64_t trainer_bytes = trial.graph.type(trial.logits).bytes();  // its copy, to score
  Bytes bytes{.of_engine = replicas_.engine(0).bytes_needed(trial.graph),
              .other = stage.choice.bytes_needed(shape) +
                       (trainer_bytes + updater_bytes(trial, config_.update)) * replicas_.size()};
  if (owns_variables) {
    bytes.other += copied_bytes(trial, config_);
    return bytes;
  }
  for (const Variable& variable : trial.graph.variables()) {
    bytes.of_engine -= trial.graph.type(variable.value).bytes();
  }
  return bytes;
}

}  // namespace cnnbench
