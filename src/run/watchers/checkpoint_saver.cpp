#include <filesystem>
#include <functional>
#include <utility>

#include "base/clock.h"
#include "base/format.h"
#include "run/watchers/watchers.h"
#include "training/checkpoint.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

class CheckpointSaver final : public Watcher {
 public:
  CheckpointSaver(Run& run, const CheckpointConfig& config)
      : run_(run),
        config_(config),
        folder_(config_.train_dir, {.most_kept = config_.most_kept, .asked = config_.most_kept_given}) {
    if (const std::optional<std::filesystem::path> unlisted = find_unlisted_checkpoint(config_.train_dir)) {
      run.console.note(formatted(
          "no file named 'checkpoint' lists '{}', so this run neither loads it nor changes it. To go on "
          "from it, make that file with the line: model_checkpoint_path: \"{}\"",
          unlisted->string(), unlisted->filename().string()));
    }
  }

  void network_ready() override {
    explain_retention();
    if (!run_.result.checkpoints.loaded.empty()) {
      saved_step_ = trainer().global_step();
    }
    if (config_.period_seconds > 0) {
      save();
    }
  }

  void step_ends(const TimedStep& step, std::optional<double> /*shown_speed*/) override {
    stepped_ = true;
    delete_surplus();
    if ((config_.period_steps > 0 && step.number > 0 && step.number % config_.period_steps == 0) ||
        (config_.period_seconds > 0 &&
         since_save_.seconds() >= static_cast<double>(config_.period_seconds))) {
      save();
    }
  }

  void training_ends() override {
    if (stepped_) {
      save();
    }
    delete_surplus();
  }

 private:
  Trainer& trainer() { return *run_.workload.main().trainer; }

  void explain_retention() {
    const int64_t limit = config_.most_kept;
    if (limit > 0 && folder_.spared() > 0) {
      run_.console.note(formatted(
          "this run deletes none of {} earlier checkpoints in '{}': it rotates only those that this training "
          "saved there with a limit of at most {}.",
          folder_.spared(), config_.train_dir.string(), limit));
    }
    if (limit > 0 && config_.most_kept_given && folder_.rotation().size() > limit) {
      run_.console.note(
          formatted("'{}' holds {} checkpoints, and the next save deletes the oldest, as "
                    "--max_ckpts_to_keep={} asks.",
                    config_.train_dir.string(), folder_.rotation().size(), limit));
    }
  }

  // A failure does not end the saving: there may be room again next time.
  void attempt(const char* failure, const std::function<void()>& work) {
    const Stopwatch saving;
    try {
      work();
    } catch (const RunError& error) {
      run_.watchers.report_failure(RunError(formatted("{}: {}", failure, error.what())));
    }
    run_.result.checkpoints.saving_seconds += saving.seconds();
  }

  void save() {
    attempt("no checkpoint was saved", [&] {
      run_.workload.main().collect_state();
      const int64_t step = trainer().global_step();
      if (step == saved_step_) {
        return;
      }
      if (const std::optional<std::string> name = find_in_towers(Variable::Role::kTrainable)) {
        warn_of_divergence(*name);
      } else {
        write(step);
      }
    });
    since_save_ = {};
  }

  std::optional<std::string> find_in_towers(Variable::Role role) {
    for (Trainer* tower : run_.workload.main().towers()) {
      if (std::optional<std::string> name =
              find_non_finite(tower->step_graph().graph, tower->program(), role)) {
        return name;
      }
    }
    return std::nullopt;
  }

  void warn_of_divergence(const std::string& variable) {
    if (!std::exchange(diverged_, true)) {
      run_.health.mark_diverged();
      run_.warn({.code = "non_finite_weights",
                 .message = formatted(
                     "'{}' is not finite at global step {}, so no more checkpoints are saved, "
                     "and the earlier ones stay. Try a lower --init_learning_rate, or --gradient_clip.",
                     variable, trainer().global_step())});
    }
  }

  void write(int64_t step) {
    const bool sound = run_.health.weights_work() && !find_in_towers(Variable::Role::kStatistic);
    const std::filesystem::path saved = folder_.add(step, sound, [&](const std::filesystem::path& prefix) {
      const Stage& stage = run_.workload.main();
      save_checkpoint(stage.towers(), prefix, run_.config.setup.variable_update, stage.record);
    });
    if (saved.stem() != "model" && !std::exchange(renamed_, true)) {
      run_.console.note(formatted("the folder already has a checkpoint of step {}, so this run's is '{}'.",
                                  step, saved.string()));
    }
    run_.result.checkpoints.saved = saved;
    saved_step_ = step;
    has_surplus_ = true;
  }

  // This waits for the step after a save, whose loss is the first to show whether the saved weights work.
  void delete_surplus() {
    if (std::exchange(has_surplus_, false)) {
      attempt("older checkpoints may be left", [&] {
        if (!run_.health.weights_work()) {
          folder_.rotation().mark_newest_unsound();
        }
        folder_.delete_surplus();
      });
    }
  }

  Run& run_;
  const CheckpointConfig& config_;
  TrainFolder folder_;
  std::optional<int64_t> saved_step_;
  bool stepped_ = false;
  bool has_surplus_ = false;
  bool diverged_ = false;
  bool renamed_ = false;
  Stopwatch since_save_;
};

}  // namespace

std::unique_ptr<Watcher> make_checkpoint_saver(Run& run, const CheckpointConfig& config) {
  return std::make_unique<CheckpointSaver>(run, config);
}

}  // namespace cnnbench
