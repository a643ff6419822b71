#include <unistd.h>

#include "base/files.h"
#include "base/log_file.h"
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

class BenchmarkLogger final : public Watcher {
 public:
  explicit BenchmarkLogger(Run& run)
      : config_(run.config), metrics_(config_.watch.benchmark_log.folder / "metric.log") {
    write_file(config_.watch.benchmark_log.folder / "benchmark_run.log",
               format_benchmark_run(config_.setup, surroundings(run)));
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
  void log(std::string_view name, double value, int64_t step) {
    metrics_.append(format_metric(name, value, step));
  }

  const RunConfig& config_;
  LogFile metrics_;
};

}  // namespace

std::unique_ptr<Watcher> make_benchmark_logger(Run& run) {
  create_folder(run.config.watch.benchmark_log.folder, "benchmark_log_dir");
  return std::make_unique<BenchmarkLogger>(run);
}

}  // namespace cnnbench
