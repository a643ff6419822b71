#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "base/log_file.h"
#include "base/paths.h"
#include "base/resources.h"
#include "report/benchmark_log.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

RunSurroundings surroundings(const Run& run) {
  RunSurroundings found{.test_id = run.config.watch.benchmark_log.test_id,
                        .workers = run.config.job.workers,
                        .cpu_name = run.result.cpu_name,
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
  explicit BenchmarkLogger(Run& run)
      : config_(run.config),
        metrics_(config_.watch.benchmark_log.folder / "metric.log"),
        description_file_(config_.watch.benchmark_log.folder / "benchmark_run.log"),
        description_(format_benchmark_run(config_.setup, surroundings(run))) {
    require_writable(description_file_);
    // An earlier run's description stays until this run has a figure to add.
    if (!would_replace_contents(description_file_)) {
      describe_run();
    }
  }

  void step_ends(const TimedStep& step, std::optional<double> shown_speed) override {
    if (!shown_speed) {
      return;
    }
    log("current_examples_per_sec", *shown_speed, step.number);
    if (config_.display.accuracy) {
      const auto examples = static_cast<double>(step.result.examples);
      log("top_1_accuracy", static_cast<double>(step.result.scores.top_1_hits) / examples, step.number);
      log("top_5_accuracy", static_cast<double>(step.result.scores.top_5_hits) / examples, step.number);
    }
  }

  void evaluation_ends(const Evaluation& evaluation) override {
    log("eval_top_1_accuracy", evaluation.top_1(), evaluation.global_step);
    log("eval_top_5_accuracy", evaluation.top_5(), evaluation.global_step);
    log("eval_average_examples_per_sec", evaluation.examples_per_second(), evaluation.global_step);
  }

  // A line cannot say that it is partial.
  void run_ends(Result& result) override {
    if (result.has_steps() && !result.partial && config_.setup.mode != Mode::kEvaluation) {
      log("average_examples_per_sec", result.images_per_second(),
          std::ssize(result.timings.step_seconds) * config_.job.workers);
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
    metrics_.append(format_metric(name, value, step));
  }

  const RunConfig& config_;
  LogFile metrics_;
  std::filesystem::path description_file_;
  std::string description_;  // empty once it is written
};

}  // namespace

std::unique_ptr<Watcher> make_benchmark_logger(Run& run) {
  create_folder(run.config.watch.benchmark_log.folder, "benchmark_log_dir");
  return std::make_unique<BenchmarkLogger>(run);
}

}  // namespace cnnbench
