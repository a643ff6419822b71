#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "formats/event_file.h"
#include "run/watchers/watchers.h"
#include "training/histograms.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

class SummaryWriter final : public Watcher {
 public:
  SummaryWriter(Run& run, const std::filesystem::path& folder)
      : run_(run), config_(run.config.watch.summaries), file_(folder) {}

  void network_ready() override {
    if (trainer().step_graph().training) {
      file_.start_at(trainer().global_step() + 1);
    }
  }

  void step_starts(int64_t number) override {
    if (is_due(number) && config_.verbosity >= 2) {
      trainer().inspect_gradients([this] {
        add_histograms(
            summary_, trainer(),
            {.each_variable = config_.verbosity >= 3, .variable_update = run_.config.setup.variable_update});
      });
    }
  }

  void step_ends(const TimedStep& step, std::optional<double> /*shown_speed*/) override {
    ++steps_;
    if (!is_due(step.number)) {
      return;
    }
    trainer().inspect_gradients({});
    add_scalars(step.result);
    if (config_.verbosity >= 3) {
      add_images(step.result.examples);
    }
    // Steps that do not train leave the global step alone, so those are counted here.
    const bool trains = trainer().step_graph().training.has_value();
    file_.write(trains ? trainer().global_step() : run_.result.initial_global_step + steps_,
                std::exchange(summary_, {}));
  }

  void evaluation_ends(const Evaluation& evaluation) override {
    Summary summary;
    summary.add_scalar("eval/Accuracy@1", evaluation.top_1());
    summary.add_scalar("eval/Accuracy@5", evaluation.top_5());
    file_.write(evaluation.global_step, summary);
  }

 private:
  Trainer& trainer() { return *run_.workload.main().trainer; }

  bool is_due(int64_t number) const { return config_.period_steps > 0 && number % config_.period_steps == 0; }

  void add_scalars(const StepResult& result) {
    const StepGraph& step = trainer().step_graph();
    if (step.training) {
      summary_.add_scalar("learning_rate", run_.config.rate(trainer().global_step() - 1));
      summary_.add_scalar(run_.config.setup.loss_type, result.loss);
      const LossScaler& scaler = trainer().loss_scaler();
      if (step.config.loss_scaling.automatic || scaler.scale != 1) {
        summary_.add_scalar("loss_scale", scaler.scale);
      }
      if (step.config.loss_scaling.automatic) {
        summary_.add_scalar("loss_scale_normal_steps", static_cast<double>(scaler.clean_steps));
      }
    }
    if (run_.config.display.accuracy || !step.training) {
      const auto examples = static_cast<double>(result.examples);
      summary_.add_scalar("top_1_accuracy", static_cast<double>(result.scores.top_1_hits) / examples);
      summary_.add_scalar("top_5_accuracy", static_cast<double>(result.scores.top_5_hits) / examples);
    }
  }

  // The batch's first few, as the network saw them.
  void add_images(int64_t examples) {
    const Stage& stage = run_.workload.main();
    const StepGraph& step = trainer().step_graph();
    const HostTensor images = read_tensor(step.graph, trainer().program(), step.images);
    const int64_t values = stage.shape.image_values();
    for (int64_t index = 0; index < std::min({examples, step.config.batch_size, kImages}); ++index) {
      summary_.add_image(formatted("input/image/{}", index),
                         images.values<float>().subspan(index * values, values), stage.shape.side);
    }
  }

  static constexpr int64_t kImages = 3;

  Run& run_;
  const SummaryConfig& config_;
  EventFile file_;
  Summary summary_;  // of the step under way
  int64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Watcher> make_summary_writer(Run& run) {
  const SummaryConfig& config = run.config.watch.summaries;
  try {
    std::filesystem::path folder = config.folder;
    if (std::error_code ignored; !is_directory(folder, ignored) && find_checkpoint(folder)) {
      folder = absolute(folder).parent_path();  // a folder of that name would hide the checkpoint
    }
    create_folder(folder, run.config.setup.mode == Mode::kEvaluation ? "eval_dir" : "train_dir");
    return std::make_unique<SummaryWriter>(run, folder);
  } catch (const RunError& error) {
    if (!config.optional) {
      throw;
    }
    // The default is under /tmp, where another user may have been first.
    run.console.note(formatted("TensorBoard gets nothing without an --eval_dir: {}", error.what()));
    return nullptr;
  }
}

}  // namespace cnnbench
