#include "run/benchmark.h"

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "measure/machine.h"
#include "report/result_json.h"
#include "report/run_log.h"
#include "run/conclusion.h"
#include "run/evaluation_loop.h"
#include "run/interruption.h"
#include "run/record_files.h"
#include "run/record_following.h"
#include "run/saved_weights.h"
#include "run/server_task.h"
#include "run/shared_weights.h"
#include "run/training_loop.h"
#include "run/watchers/watchers.h"
#include "training/train_folder.h"
#include "training/updates/alongside.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

void build(Run& run, int64_t first_global_step) {
  // After the watchers have made their folders, in which these may lie.
  const OutputFiles& outputs = run.config.outputs;
  for (const fs::path& path : {outputs.weights, outputs.batch, outputs.result}) {
    if (!path.empty()) {
      require_writable(path);
    }
  }
  const Mode mode = run.config.setup.mode;
  if (mode != Mode::kEvaluation) {
    run.console.print("Generating training model");
  }
  if (mode == Mode::kEvaluation || mode == Mode::kTrainingAndEvaluation) {
    run.console.print("Generating evaluation model");
  }
  run.workload.plan(first_global_step, run.console);
  run.workload.open_inputs();
  run.result.self_check = run.workload.check_engine();
  if (mode != Mode::kEvaluation) {
    run.console.print("Initializing graph");
  }
  run.workload.compile();
  run.result.engine = run.workload.engine_facts();
  run.result.flops_per_step = run.workload.main().trainer->step_graph().graph.flops();
}

bool run_training(Run& run, SavedWeights saved) {
  // Forward passes change nothing, and their checkpoint would lack the optimizer's state.
  add_watchers(run, !(saved.checkpoint && run.config.setup.mode == Mode::kForwardOnly));
  build(run, run.job.from_chief(saved.global_step()));
  set_weights(run, saved);
  saved.checkpoint.reset();  // an open file keeps its room on the disk after it is deleted
  run.workload.replicas().each([&](int replica) { run.workload.main().updater(replica).start(); });
  run.watchers.tell(&Watcher::network_ready);
  train(run);
  return conclude(run);
}

// Returns whether it succeeded, or nothing if there are no weights yet. `warnings` hold for any weights.
std::optional<bool> evaluate_saved(Run& run, SavedWeights saved, const std::vector<Warning>& warnings) {
  if (run.job.from_chief(saved.source == SavedWeights::Source::kNone)) {
    if (run.job.is_chief()) {
      run.console.print("Checkpoint not found in " + run.config.watch.checkpoints.train_dir.string());
    }
    return std::nullopt;
  }
  set_weights(run, saved);
  if (run.job.is_chief()) {
    run.console.print(formatted("Successfully loaded model from {}.", saved.path.string()));
  }
  const int64_t step =
      saved.checkpoint ? step_in_name(saved.path).value_or(run.result.initial_global_step) : 0;
  saved.checkpoint.reset();
  run.health = {};  // these weights answer only for their own faults
  run.result.warnings = warnings;
  evaluate(run, step, Stopwatch());
  return conclude(run);
}

// `followed` is the config that `run` refers to. It changes if a later checkpoint was trained otherwise.
bool run_evaluation(Run& run, SavedWeights first, const RunConfig& asked, RunConfig& followed) {
  add_watchers(run, false);
  build(run, 0);
  run.watchers.tell(&Watcher::network_ready);
  const std::vector<Warning> warnings = run.result.warnings;
  std::optional<bool> succeeded = evaluate_saved(run, std::move(first), warnings);
  if (const int64_t pause = run.config.evaluation.pause_seconds; pause > 0) {
    while (Interruption::sleep(static_cast<double>(pause)), !run.job.any(Interruption::requested())) {
      SavedWeights saved = open_saved_weights(asked.watch.checkpoints, asked.initial_weights);
      if (RunConfig next = follow_record(asked, saved, run.job, run.console);
          run.job.any(!sees_the_same(next, followed))) {
        run.workload.close_inputs();
        followed = std::move(next);
        run.result.setup = followed.setup;
        run.result.provenance.flags = followed.watch.flags;
        build(run, 0);
      }
      if (const std::optional<bool> again = evaluate_saved(run, std::move(saved), warnings)) {
        succeeded = *again && succeeded.value_or(true);
      }
    }
  }
  if (!succeeded && run.job.is_chief()) {
    throw RunError(
        formatted("--train_dir='{}' holds no checkpoint to evaluate. Give a folder with a file named "
                  "'checkpoint', or one "
                  "checkpoint's prefix, as in FOLDER/model.ckpt-110.",
                  run.config.watch.checkpoints.train_dir.string()));
  }
  return succeeded.value_or(false);
}

Outcome run_worker(const RunConfig& asked, const Job& job, const Console& own_console) {
  const OutputLocks locks(asked);
  LogRelay relay(asked.job, job, own_console);
  SavedWeights saved = open_saved_weights(asked.watch.checkpoints, asked.initial_weights);
  RunConfig config = follow_record(asked, saved, job, relay.console());
  Run run{.config = config, .console = relay.console(), .job = job, .relay = relay};
  run.result = {.setup = config.setup, .cpu_name = cpu_name(), .warnings = config.warnings};
  if (const std::optional<Warning>& crowding = run.workload.replicas().crowding()) {
    run.warn(*crowding);
  }
  const bool succeeded = config.setup.mode == Mode::kEvaluation
                             ? run_evaluation(run, std::move(saved), asked, config)
                             : run_training(run, std::move(saved));
  if (config.job.has_controller) {
    relay.end(has_measurement(run.result) ? format_result_json(run.result) : "", succeeded);
  }
  return {.result = std::move(run.result), .failed = !succeeded};
}

Outcome play_role(const RunConfig& config, const Job& job, const Console& console) {
  switch (config.job.role) {
    case Role::kServer:
      run_server(config.job, job, config.threads, console);
      return {};
    case Role::kController:
      return {.failed = !run_controller(job, config.outputs.result, console)};
    case Role::kWorker:
      break;
  }
  return run_worker(config, job, console);
}

}  // namespace

Outcome run_benchmark(const RunConfig& config, const Console& console) {
  const Interruption interruption;
  console.print(format_header(announced_setup(config)));
  if (config.job.role == Role::kServer) {
    console.print(formatted("Running parameter server {}", config.job.task));
  } else if (config.job.role == Role::kWorker && config.job.has_one_log && !config.job.is_alone()) {
    console.print(formatted("Starting worker {}", config.job.task));
  }
  if (config.job.role != Role::kWorker && config.job.is_alone()) {
    console.note("these flags leave this task nothing to do: the workers run without it.");
    return {};
  }
  Job job(config.job, console);
  try {
    if (job.is_chief() && config.update.kind != UpdateRule::Kind::kServers) {
      dismiss_servers(job);
    }
    Outcome outcome = play_role(config, job, console);
    job.close();
    return outcome;
  } catch (...) {
    job.fail(current_failure());
    throw;
  }
}

}  // namespace cnnbench
