// The watchers that keep logs in other people's formats: the benchmark log and MLPerf's.

#include <unistd.h>
#include <filesystem>
#include <string>
#include <utility>
#include "base/files.h"
#include "base/resources.h"
#include "base/text.h"
#include "report/benchmark_log.h"
#include "report/json_text.h"
#include "report/mlperf_log.h"
#include "run/watchers/watchers.h"

namespace cnnbench::run {
namespace {

report::RunSurroundings surroundings(const measure::Result& result, const std::string& test_id,
                                     int64_t workers) {
  report::RunSurroundings found{.test_id = test_id,
                                .workers = workers,
                                .cpu_name = result.cpu_name,
                                .cpus = usable_cpus(),
                                .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                .available_memory_bytes = available_memory().bytes};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    found.environment.emplace_back(*variable);
  }
  return found;
}

// Copies the run that benchmark_run.log describes to benchmark_run.log.N, and its lines to metric.log.N.
// metric.log itself only grows, as in tf_cnn_benchmarks.
void keep_earlier_run(const std::filesystem::path& description) {
  const std::filesystem::path metrics = description.parent_path() / "metric.log";
  std::error_code ignored;
  const std::string all_lines =
      is_regular_file(metrics, ignored) ? read_file_if_present(metrics).value_or("") : "";
  std::string_view lines = all_lines;
  for (int number = 1;; ++number) {
    const std::filesystem::path kept_description = formatted("{}.{}", description.string(), number);
    const std::filesystem::path kept_metrics = formatted("{}.{}", metrics.string(), number);
    if (!exists(kept_description, ignored) && !exists(kept_metrics, ignored)) {
      write_file(kept_metrics, lines);
      write_file(kept_description, read_file_if_present(description).value_or(""));
      return;
    }
    const std::string older_lines = read_file_if_present(kept_metrics).value_or("");
    lines.remove_prefix(lines.starts_with(older_lines) ? older_lines.size() : 0);
  }
}

class BenchmarkLogger final : public Watcher {
 public:
  BenchmarkLogger(const measure::Result& result, const StepLoop& loop, const BenchmarkLogConfig& config,
                  int64_t workers, bool shows_metrics)
      : loop_(loop),
        workers_(workers),
        shows_metrics_(shows_metrics),
        metrics_(config.folder / "metric.log"),
        description_file_(config.folder / "benchmark_run.log"),
        description_(
            report::format_benchmark_run(result.setup, surroundings(result, config.test_id, workers))) {
    require_writable(description_file_);
    // An earlier run's description stays until this run has a figure to add.
    if (!would_replace_contents(description_file_)) {
      describe_run();
    }
  }

  void step_ends(const measure::TimedStep& step, std::optional<double> shown_speed) override {
    if (!shown_speed) {
      return;
    }
    log("current_examples_per_sec", *shown_speed, step.number);
    if (shows_metrics_) {
      for (const training::NamedMetric& metric :
           step.result.scores.means(loop_.step_graph().scorer.metrics)) {
        log(metric.name.column, metric.value, step.number);
      }
    }
  }

  void evaluation_ends(const measure::Evaluation& evaluation) override {
    for (const training::NamedMetric& metric : evaluation.metrics) {
      log(formatted("eval_{}", metric.name.column), metric.value, evaluation.global_step);
    }
    log("eval_average_examples_per_sec", evaluation.examples_per_second(), evaluation.global_step);
  }

  // A line cannot say that it is partial.
  void run_ends(measure::Result& result) override {
    if (result.has_steps() && !result.partial && result.setup.mode != measure::Mode::kEvaluation) {
      log("average_examples_per_sec", result.images_per_second(),
          std::ssize(result.timings.step_seconds) * workers_);
    }
  }

 private:
  void describe_run() {
    if (would_replace_contents(description_file_)) {
      keep_earlier_run(description_file_);
    }
    write_file(description_file_, std::exchange(description_, {}));
  }

  void log(std::string_view name, double value, int64_t step) {
    if (!description_.empty()) {
      describe_run();
    }
    metrics_.append(report::format_metric(name, value, step));
  }

  const StepLoop& loop_;
  int64_t workers_;
  bool shows_metrics_;
  LogFile metrics_;
  std::filesystem::path description_file_;
  std::string description_;  // empty once it is written
};

using std::to_string;

const char* optimizer_name(graph::OptimizerKind kind) {
  switch (kind) {
    case graph::OptimizerKind::kMomentum:
      return "stochastic_gradient_descent_with_momentum";
    case graph::OptimizerKind::kRmsProp:
      return "rmsprop";
    case graph::OptimizerKind::kAdam:
      return "adam";
    case graph::OptimizerKind::kAdamW:
      return "adamw";
    case graph::OptimizerKind::kSgd:
      break;
  }
  return "stochastic_gradient_descent";
}

class MlPerfLogger final : public Watcher {
 public:
  MlPerfLogger(const RunState& run, const StepLoop& training, const StepLoop& evaluation,
               const MlPerfConfig& config, int64_t updates_per_round)
      : setup_(run.result.setup),
        training_(training),
        evaluation_(evaluation),
        config_(config),
        updates_per_round_(updates_per_round),
        log_(run.console) {
    log_.print("run_start");
    if (config_.first_evaluation_epoch) {
      log_.print("eval_offset", formatted("{}", *config_.first_evaluation_epoch - 1));
    }
  }

  void network_ready() override {
    if (setup_.mode != measure::Mode::kEvaluation) {
      print_loop(training_.step_graph(), false);
    }
    if (setup_.mode == measure::Mode::kEvaluation || setup_.mode == measure::Mode::kTrainingAndEvaluation) {
      print_loop(evaluation_.step_graph(), true);
    }
    if (setup_.mode != measure::Mode::kEvaluation) {
      log_.print("train_loop");
    }
  }

  void step_starts(int64_t /*number*/) override {
    constexpr int64_t kStepsPerRateLine = 100;
    if (setup_.mode == measure::Mode::kEvaluation || setup_.mode == measure::Mode::kForwardOnly) {
      return;
    }
    if (const int64_t step = training_.replica().global_step(); step % kStepsPerRateLine == 0) {
      log_.print("opt_learning_rate",
                 formatted(R"({{"deferred": true, "value": {}}})",
                           report::json_number(training_.planned().learning_rate(step))));
    }
  }

  void step_ends(const measure::TimedStep& step, std::optional<double> /*shown_speed*/) override {
    unreported_examples_ += setup_.mode == measure::Mode::kEvaluation ? 0 : step.result.scores.examples;
  }

  void evaluation_starts() override {
    print_input_size();
    log_.print("eval_start");
  }

  void evaluation_ends(const measure::Evaluation& evaluation) override {
    const std::string value = report::json_number(evaluation.main_metric());
    log_.print("eval_stop");
    log_.print("eval_size", to_string(evaluation.examples));
    log_.print("eval_accuracy",
               formatted(R"({{"epoch": {}, "value": {}}})",
                         static_cast<int64_t>(setup_.epochs_in(evaluation.global_step)), value));
    log_.print("eval_iteration_accuracy",
               formatted(R"({{"iteration": {}, "value": {}}})", evaluation.global_step, value));
    if (setup_.target_top_1) {
      log_.print("eval_target", report::json_number(*setup_.target_top_1));
    }
  }

  void training_ends() override { print_input_size(); }

  void run_ends(measure::Result& result) override {
    if (setup_.mode == measure::Mode::kEvaluation) {
      return;
    }
    const double epochs =
        setup_.epochs_in(result.final_global_step) / static_cast<double>(updates_per_round_);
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
  void print_loop(const training::StepGraph& step, bool validates) {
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
    if (setup_.input == input::InputKind::kFiles && step.feeds.front().is_images) {
      print_preprocessing(step.feeds.front().type.shape[1], validates);
    }
    log_.print_layers(step.graph, step.config.data_format);
    if (!step.config.forward_only) {
      print_training(step.config);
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

  void print_training(const training::StepConfig& step) {
    const graph::Optimizer& optimizer = step.optimizer;
    log_.print("model_hp_loss_fn", R"("categorical_cross_entropy")");
    log_.print("model_exclude_bn_from_l2", "true");
    log_.print("opt_weight_decay", formatted("{}", optimizer.weight_decay + optimizer.decoupled_decay));
    if (optimizer.weight_decay != 0) {
      log_.print("model_l2_regularization", formatted("{}", optimizer.weight_decay));
    }
    log_.print("input_bn_span", to_string(step.batch_size));
    log_.print("opt_learning_rate_warmup_steps", to_string(config_.rate_ramp_steps));
    log_.print("opt_name", report::json_string(optimizer_name(optimizer.kind)));
    if (optimizer.kind == graph::OptimizerKind::kMomentum) {
      log_.print("opt_momentum", formatted("{}", optimizer.momentum));
    }
  }

  void print_input_size() {
    if (unreported_examples_ > 0) {
      log_.print("input_size", to_string(std::exchange(unreported_examples_, 0)));
    }
  }

  const measure::RunSetup& setup_;
  const StepLoop& training_;
  const StepLoop& evaluation_;
  const MlPerfConfig& config_;
  int64_t updates_per_round_;
  report::MlPerfLog log_;
  int64_t unreported_examples_ = 0;
};

}  // namespace

std::unique_ptr<Watcher> make_benchmark_logger(const RunState& run, const StepLoop& loop,
                                               const BenchmarkLogConfig& config, int64_t workers,
                                               bool shows_metrics) {
  create_folder(config.folder, "benchmark_log_dir");
  return std::make_unique<BenchmarkLogger>(run.result, loop, config, workers, shows_metrics);
}

std::unique_ptr<Watcher> make_mlperf_logger(const RunState& run, const StepLoop& training,
                                            const StepLoop& evaluation, const MlPerfConfig& config,
                                            int64_t updates_per_round) {
  return std::make_unique<MlPerfLogger>(run, training, evaluation, config, updates_per_round);
}

}  // namespace cnnbench::run
