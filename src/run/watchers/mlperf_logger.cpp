#include <string>
#include <utility>

#include "base/format.h"
#include "report/json_text.h"
#include "report/mlperf_log.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

using std::to_string;

const char* optimizer_name(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kMomentum:
      return "stochastic_gradient_descent_with_momentum";
    case OptimizerKind::kRmsProp:
      return "rmsprop";
    case OptimizerKind::kAdam:
      return "adam";
    case OptimizerKind::kSgd:
      break;
  }
  return "stochastic_gradient_descent";
}

class MlPerfLogger final : public Watcher {
 public:
  explicit MlPerfLogger(Run& run)
      : run_(run), setup_(run.config.setup), config_(*run.config.watch.mlperf), log_(run.console) {
    log_.print("run_start");
    if (config_.first_evaluation_epoch) {
      log_.print("eval_offset", formatted("{}", *config_.first_evaluation_epoch - 1));
    }
  }

  void network_ready() override {
    Stage* evaluation = run_.workload.evaluation();
    if (&run_.workload.main() != evaluation) {
      print_stage(run_.workload.main(), false);
    }
    if (evaluation != nullptr) {
      print_stage(*evaluation, true);
    }
    if (setup_.mode != Mode::kEvaluation) {
      log_.print("train_loop");
    }
  }

  void step_starts(int64_t /*number*/) override {
    constexpr int64_t kStepsPerRateLine = 100;
    const Trainer& trainer = *run_.workload.main().trainer;
    if (trainer.step_graph().training && trainer.global_step() % kStepsPerRateLine == 0) {
      log_.print("opt_learning_rate", formatted(R"({{"deferred": true, "value": {}}})",
                                                json_number(run_.config.rate(trainer.global_step()))));
    }
  }

  void step_ends(const TimedStep& step, std::optional<double> /*shown_speed*/) override {
    unreported_examples_ += setup_.mode == Mode::kEvaluation ? 0 : step.result.examples;
  }

  void evaluation_starts() override {
    print_input_size();
    log_.print("eval_start");
  }

  void evaluation_ends(const Evaluation& evaluation) override {
    const std::string value = json_number(evaluation.top_1());
    log_.print("eval_stop");
    log_.print("eval_size", to_string(evaluation.examples));
    log_.print("eval_accuracy",
               formatted(R"({{"epoch": {}, "value": {}}})",
                         static_cast<int64_t>(setup_.epochs_in(evaluation.global_step)), value));
    log_.print("eval_iteration_accuracy",
               formatted(R"({{"iteration": {}, "value": {}}})", evaluation.global_step, value));
    if (setup_.target_top_1) {
      log_.print("eval_target", json_number(*setup_.target_top_1));
    }
  }

  void training_ends() override { print_input_size(); }

  void run_ends(Result& result) override {
    if (setup_.mode == Mode::kEvaluation) {
      return;
    }
    const double epochs =
        setup_.epochs_in(result.final_global_step) / static_cast<double>(run_.config.updates_per_round());
    const auto whole = static_cast<int64_t>(epochs);
    for (int64_t epoch = 0; epoch < whole; ++epoch) {
      log_.print("train_epoch", to_string(epoch));
    }
    if (const double rest = epochs - static_cast<double>(whole); rest > 0) {
      log_.print("train_epoch",
                 formatted(R"("{}, but this epoch only has {}% of the examples of a normal epoch")", whole,
                           100 * rest));
    }
    log_.print("run_stop", formatted(R"({{"success": {}}})", result.reached_target()));
    log_.print("run_final");
  }

 private:
  void print_stage(const Stage& stage, bool validates) {
    constexpr int kSecondSeed = 4321;  // MLPerf's parser has always seen this one too
    log_.print("run_set_random_seed", to_string(setup_.seed));
    log_.print("run_set_random_seed", to_string(kSecondSeed));
    log_.print("input_order");
    if (validates) {
      log_.print("preproc_num_eval_examples", to_string(config_.validation_examples));
    } else {
      log_.print("input_batch_size", to_string(setup_.global_batch_size));
      log_.print("preproc_num_train_examples", to_string(setup_.training_examples));
    }
    if (setup_.input == InputKind::kFiles) {
      print_preprocessing(stage.shape.side, validates);
    }
    log_.print_layers(stage.trainer->step_graph().graph, stage.step.data_format);
    if (!stage.step.forward_only) {
      print_training(stage.step);
    }
  }

  void print_preprocessing(int64_t side, bool validates) {
    const std::string size = formatted("[{0}, {0}]", side);
    if (validates) {
      log_.print("input_resize_aspect_preserving", R"({"min": 256})");
      log_.print("input_central_crop", size);
    } else {
      log_.print("input_shard", "10000");  // the shuffle buffer
      log_.print("input_crop_uses_bboxes", config_.uses_boxes ? "true" : "false");
      log_.print("input_distorted_crop_min_object_covered", "0.1");
      log_.print("input_distorted_crop_aspect_ratio_range", "[0.75, 1.33]");
      log_.print("input_distorted_crop_area_range", "[0.05, 1.0]");
      log_.print("input_distorted_crop_max_attempts", "100");
      log_.print("input_random_flip");
    }
    log_.print("input_resize", size);
    log_.print("input_mean_subtraction",
               config_.subtracts_means ? "[123.68, 116.78, 103.94]" : "[1.0, 1.0, 1.0]");
  }

  void print_training(const StepConfig& step) {
    const Optimizer& optimizer = step.optimizer;
    log_.print("model_hp_loss_fn", R"("categorical_cross_entropy")");
    log_.print("model_exclude_bn_from_l2", "true");
    log_.print("opt_weight_decay", formatted("{}", optimizer.weight_decay));
    if (optimizer.weight_decay != 0) {
      log_.print("model_l2_regularization", formatted("{}", optimizer.weight_decay));
    }
    log_.print("input_bn_span", to_string(step.batch_size));
    log_.print("opt_learning_rate_warmup_steps", to_string(config_.rate_ramp_steps));
    log_.print("opt_name", json_string(optimizer_name(optimizer.kind)));
    if (optimizer.kind == OptimizerKind::kMomentum) {
      log_.print("opt_momentum", formatted("{}", optimizer.momentum));
    }
  }

  void print_input_size() {
    if (unreported_examples_ > 0) {
      log_.print("input_size", to_string(std::exchange(unreported_examples_, 0)));
    }
  }

  Run& run_;
  const RunSetup& setup_;
  const MlPerfConfig& config_;
  MlPerfLog log_;
  int64_t unreported_examples_ = 0;
};

}  // namespace

std::unique_ptr<Watcher> make_mlperf_logger(Run& run) { return std::make_unique<MlPerfLogger>(run); }

}  // namespace cnnbench
