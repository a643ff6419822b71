#include "run/rescue.h"

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/format.h"
#include "run/conclusion.h"
#include "run/watchers/watchers.h"
#include "training/train_folder.h"

namespace cnnbench {
namespace {

// A chief that seemed lost may be writing its own checkpoint, and then gives the folder up soon.
std::unique_ptr<Watcher> wait_for_folder(Run& run, const CheckpointConfig& config) {
  constexpr double kWaitSeconds = 5;
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    try {
      return make_checkpoint_saver(run, config);
    } catch (const RunError&) {
      if (waited.seconds() > kWaitSeconds) {
        throw;
      }
    }
  }
}

// Workers that are cut off from each other all take themselves for the first survivor.
bool is_saved_already(const Run& run, const std::filesystem::path& folder, int64_t own_step) {
  const std::optional<std::filesystem::path> newest = find_checkpoint(folder);
  const int64_t step = newest ? step_in_name(*newest).value_or(-1) : -1;
  return step >= own_step && step <= own_step + run.config.updates_per_round();
}

void save_in_place_of_chief(Run& run, const TimedStep& last_step) {
  CheckpointConfig config{.train_dir = run.config.watch.rescue_dir};  // which deletes no older checkpoint
  std::unique_ptr<Watcher> saver;
  try {
    saver = wait_for_folder(run, config);
  } catch (const RunError&) {  // a frozen chief keeps its lock, and so for a while does a dead host on NFS
    config.train_dir /= "rescued";
    saver = wait_for_folder(run, config);
  }
  if (is_saved_already(run, config.train_dir, run.workload.main().trainer->global_step())) {
    return;
  }
  saver->step_ends(last_step, std::nullopt);
  saver->training_ends();
  if (!run.result.checkpoints.saved.empty()) {
    run.console.note(
        formatted("the chief does not answer, so {} has saved '{}'. To go on from it, give the "
                  "chief that folder, as with --train_dir={}",
                  run.job.own_name(), run.result.checkpoints.saved, config.train_dir.string()));
  }
}

}  // namespace

void rescue_training(Run& run, const TimedStep& last_step) {
  if (!run.job.must_rescue()) {
    return;
  }
  Stage& stage = run.workload.main();
  try {
    if (!run.job.is_chief()) {
      save_in_place_of_chief(run, last_step);
    } else if (!run.config.outputs.weights.empty()) {
      stage.collect_state();
      write_weights_file(run);
    }
  } catch (const RunError& error) {
    run.console.error(formatted("{} could not save the training: {}", run.job.own_name(), error.what()));
  }
  if (stage.updater(0).has_lost_slots()) {
    run.console.note(
        "the weights are whole, but the optimizer's slots that a lost server held start afresh.");
  }
}

}  // namespace cnnbench
