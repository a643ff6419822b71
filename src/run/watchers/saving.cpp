// The watchers that write into --train_dir: checkpoints, and summaries for TensorBoard.

#include <algorithm>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "formats/event_file.h"
#include "run/watchers/watchers.h"
#include "training/checkpoint.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench::run {
namespace {

class CheckpointSaver final : public Watcher {
 public:
  CheckpointSaver(RunState& run, StepLoop& loop, const CheckpointConfig& config)
      : run_(run),
        loop_(loop),
        config_(config),
        folder_(config_.train_dir, {.most_kept = config_.most_kept, .asked = config_.most_kept_given}) {
    if (const std::optional<std::filesystem::path> unlisted =
            training::find_unlisted_checkpoint(config_.train_dir)) {
      run.console.note(formatted(
          "no file named 'checkpoint' lists '{}', so this run neither loads it nor changes it. To go on "
          "from it, make that file with the line: model_checkpoint_path: \"{}\"",
          unlisted->string(), unlisted->filename().string()));
    }
  }

  void network_ready() override {
    explain_retention();
    if (!run_.result.checkpoints.loaded.empty()) {
      saved_step_ = loop_.replica().global_step();
    }
    if (config_.period_seconds > 0) {
      save();
    }
  }

  void step_ends(const measure::TimedStep& step, std::optional<double> /*shown_speed*/) override {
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
      run_.report_failure(RunError(formatted("{}: {}", failure, error.what())));
    }
    run_.result.checkpoints.saving_seconds += saving.seconds();
  }

  void save() {
    attempt("no checkpoint was saved", [&] {
      loop_.replica().collect_state();
      const int64_t step = loop_.replica().global_step();
      if (step == saved_step_) {
        return;
      }
      if (const std::optional<std::string> name = find_in_towers(graph::Variable::Role::kTrainable)) {
        warn_of_divergence(*name);
      } else {
        write(step);
      }
    });
    since_save_ = {};
  }

  std::optional<std::string> find_in_towers(graph::Variable::Role role) {
    for (training::Replica* tower : loop_.towers()) {
      if (std::optional<std::string> name =
              training::find_non_finite(tower->step_graph().graph, tower->program(), role)) {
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
                     variable, loop_.replica().global_step())});
    }
  }

  void write(int64_t step) {
    const bool sound = run_.health.weights_work() && !find_in_towers(graph::Variable::Role::kStatistic);
    const std::filesystem::path saved = folder_.add(step, sound, [&](const std::filesystem::path& prefix) {
      training::save_checkpoint(loop_.towers(), prefix, run_.result.setup.variable_update, loop_.record);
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

  RunState& run_;
  StepLoop& loop_;
  const CheckpointConfig& config_;
  training::TrainFolder folder_;
  std::optional<int64_t> saved_step_;
  bool stepped_ = false;
  bool has_surplus_ = false;
  bool diverged_ = false;
  bool renamed_ = false;
  Stopwatch since_save_;
};

class SummaryWriter final : public Watcher {
 public:
  SummaryWriter(const measure::Result& result, StepLoop& loop, const SummaryConfig& config,
                bool shows_metrics, const std::filesystem::path& folder)
      : result_(result), loop_(loop), config_(config), shows_metrics_(shows_metrics), file_(folder) {}

  void network_ready() override {
    if (loop_.step_graph().training) {
      file_.start_at(loop_.replica().global_step() + 1);
    }
  }

  void step_starts(int64_t number) override {
    if (is_due(number) && config_.verbosity >= 2) {
      loop_.replica().request_histograms(
          {.each_variable = config_.verbosity >= 3, .variable_update = result_.setup.variable_update});
    }
  }

  void step_ends(const measure::TimedStep& step, std::optional<double> /*shown_speed*/) override {
    ++steps_;
    if (!is_due(step.number)) {
      return;
    }
    formats::Summary summary = loop_.replica().take_histograms();
    add_scalars(summary, step.result);
    if (config_.verbosity >= 3 && loop_.step_graph().feeds.front().is_images) {
      add_images(summary, step.result.scores.examples);
    }
    // Steps that do not train leave the global step alone, so those are counted here.
    const bool trains = loop_.step_graph().training.has_value();
    file_.write(trains ? loop_.replica().global_step() : result_.initial_global_step + steps_, summary);
  }

  void evaluation_ends(const measure::Evaluation& evaluation) override {
    formats::Summary summary;
    for (const training::NamedMetric& metric : evaluation.metrics) {
      std::string tag = formatted("eval/{}", metric.name.title);
      std::erase(tag, ' ');  // "eval/Accuracy@1"
      summary.add_scalar(tag, metric.value);
    }
    file_.write(evaluation.global_step, summary);
  }

 private:
  bool is_due(int64_t number) const { return config_.period_steps > 0 && number % config_.period_steps == 0; }

  void add_scalars(formats::Summary& summary, const training::StepResult& result) {
    const training::StepGraph& step = loop_.step_graph();
    if (step.training) {
      summary.add_scalar("learning_rate", loop_.planned().learning_rate(loop_.replica().global_step() - 1));
      summary.add_scalar(result_.setup.loss_type, result.loss);
      const training::LossScaler& scaler = loop_.replica().loss_scaler();
      if (step.config.loss_scaling.automatic || scaler.scale != 1) {
        summary.add_scalar("loss_scale", scaler.scale);
      }
      if (step.config.loss_scaling.automatic) {
        summary.add_scalar("loss_scale_normal_steps", static_cast<double>(scaler.clean_steps));
      }
    }
    if (shows_metrics_ || !step.training) {
      for (const training::NamedMetric& metric : result.scores.means(step.scorer.metrics)) {
        summary.add_scalar(metric.name.column, metric.value);
      }
    }
  }

  // The batch's first few, as the network saw them.
  void add_images(formats::Summary& summary, int64_t examples) {
    const training::StepGraph& step = loop_.step_graph();
    const HostTensor images =
        training::read_tensor(step.graph, loop_.replica().program(), step.inputs.front());
    const Shape& shape = images.type().shape;
    if (shape.channels() != 1 && shape.channels() != 3) {
      return;  // neither grey nor RGB
    }
    const int64_t values = shape.elements() / shape[0];
    for (int64_t index = 0; index < std::min({examples, shape[0], kImages}); ++index) {
      summary.add_image(formatted("input/image/{}", index),
                        images.values<float>().subspan(index * values, values), shape[1], shape[2]);
    }
  }

  static constexpr int64_t kImages = 3;

  const measure::Result& result_;
  StepLoop& loop_;
  const SummaryConfig& config_;
  bool shows_metrics_;  // in training too
  formats::EventFile file_;
  int64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Watcher> make_checkpoint_saver(RunState& run, StepLoop& loop,
                                               const CheckpointConfig& config) {
  return std::make_unique<CheckpointSaver>(run, loop, config);
}

std::unique_ptr<Watcher> make_summary_writer(RunState& run, StepLoop& loop, const SummaryConfig& config,
                                             bool shows_metrics) {
  try {
    std::filesystem::path folder = config.folder;
    if (std::error_code ignored; !is_directory(folder, ignored) && training::find_checkpoint(folder)) {
      folder = absolute(folder).parent_path();  // a folder of that name would hide the checkpoint
    }
    create_folder(folder, run.result.setup.mode == measure::Mode::kEvaluation ? "eval_dir" : "train_dir");
    return std::make_unique<SummaryWriter>(run.result, loop, config, shows_metrics, folder);
  } catch (const RunError& error) {
    if (!config.optional) {
      throw;
    }
    // The default is under /tmp, where another user may have been first.
    run.console.note(formatted("TensorBoard gets nothing without an --eval_dir: {}", error.what()));
    return nullptr;
  }
}

}  // namespace cnnbench::run
