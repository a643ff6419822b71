#include "run/benchmark.h"

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/resources.h"
#include "base/thread_pool.h"
#include "measure/health.h"
#include "measure/machine.h"
#include "measure/statistics.h"
#include "measure/timing_loop.h"
#include "report/result_json.h"
#include "report/run_log.h"
#include "run/memory_check.h"
#include "training/self_check.h"
#include "training/trainer.h"

namespace cnnbench {
namespace {

// For what no plan counts: code, generated kernels, the self-check, the allocator's slack.
constexpr int64_t kMemoryMarginBytes = int64_t{128} << 20;

class Benchmark {
 public:
  Benchmark(const RunConfig& config, const Console& console)
      : config_(config),
        console_(console),
        pool_(config.threads),
        engine_(make_engine(config.engine, pool_)),
        result_{.setup = config.setup,
                .engine = {.description = engine_->description(),
                           .passes = engine_->passes(),
                           .threads = config.threads},
                .cpu_name = cpu_name(),
                .warnings = config.warnings} {}

  Outcome run() && {
    prepare();
    warm_up();
    measure();
    conclude();
    return {.result = std::move(result_), .failed = failed_};
  }

 private:
  void prepare() {
    const auto seed = static_cast<uint64_t>(config_.setup.seed);
    const InputChoice input = choose_input(config_.input, seed);
    console_.print("Generating training model");
    require_memory({.bytes = [&](int64_t batch_size) { return bytes_needed(input, batch_size); },
                    .least_bytes_per_example = batch_shape(1).bytes(),
                    .least_bytes = kMemoryMarginBytes},
                   config_.step.batch_size, available_memory());
    input_ = input.open(batch_shape(config_.step.batch_size));  // fills during all that follows
    if (config_.engine.kind != EngineKind::kReference) {
      result_.self_check =
          run_self_check([&] { return make_engine(config_.engine, pool_); }, pool_,
                         {.precision = config_.engine.precision, .optimizer = config_.step.optimizer.kind});
    }

    console_.print("Initializing graph");
    StepGraph step = build_step_graph(config_.model, config_.step);
    result_.flops_per_step = step.graph.flops();
    trainer_.emplace(*engine_, std::move(step), config_.rate, seed);
    if (config_.initial_weights.empty()) {
      trainer_->initialize_weights(seed, pool_);
    } else {
      trainer_->load_weights(config_.initial_weights);
    }
  }

  void warm_up() {
    console_.print("Running warm up");
    run_steps(config_.setup.warmup_steps, [&](const TimedStep& step) { check_health(step, "warm-up"); });
    console_.print("Done warm up");
  }

  void measure() {
    const StepColumns columns{.loss_name = config_.setup.loss_type,
                              .accuracy = config_.display.accuracy,
                              .examples = config_.step.batch_size * config_.step.batches_per_step};
    SpeedStatistics statistics(columns.examples, config_.display.smoothing);
    console_.print(format_step_heading(columns));
    result_.timings = run_steps(config_.setup.timed_steps, [&](const TimedStep& step) {
      statistics.add(step.seconds);
      if (step.number == 1 || step.number % config_.display.every == 0) {
        console_.print(format_step_line(columns, step, statistics.speed()));
      }
      check_health(step, "timed");
    });
  }

  // The total comes last on both streams, because scripts read the last lines.
  void conclude() {
    input_.reset();  // stops its threads, and makes room for the copies that saving takes
    const OutputFiles& outputs = config_.outputs;
    save(outputs.weights, [&] { trainer_->save_weights(outputs.weights); });
    save(outputs.batch, [&] { trainer_->save_batch(outputs.batch); });
    result_.peak_memory_bytes = peak_resident_bytes();
    save(outputs.result, [&] { write_file(outputs.result, format_result_json(result_)); });
    if (config_.strict && !health_.healthy()) {
      fail("the network diverged or died (see the warning above), and --strict makes that a failure.");
    }
    console_.remark(format_summary(result_));
    console_.print(format_total(result_));
  }

  BatchShape batch_shape(int64_t batch_size) const {
    return {.examples = batch_size, .side = config_.model.image_side, .classes = config_.step.classes};
  }

  int64_t bytes_needed(const InputChoice& input, int64_t batch_size) const {
    StepConfig step = config_.step;
    step.batch_size = batch_size;
    const StepGraph trial = build_step_graph(config_.model, step);
    const int64_t trainer_bytes = trial.graph.type(trial.logits).bytes();  // its copy, to score
    return engine_->bytes_needed(trial.graph) + input.bytes_needed(batch_shape(batch_size)) + trainer_bytes +
           kMemoryMarginBytes;
  }

  Timings run_steps(int64_t count, const std::function<void(const TimedStep&)>& observe) {
    return time_steps(count, *input_, [&](const NextBatch& next) { return trainer_->step(next); }, observe);
  }

  void check_health(const TimedStep& step, std::string_view phase) {
    if (std::optional<Warning> warning = health_.inspect(step.result, phase, step.number)) {
      console_.warning(warning->message);
      result_.warnings.push_back(std::move(*warning));
    }
  }

  // A file that cannot be written must not cost the user the measurement, or the other files.
  void save(const std::filesystem::path& path, const std::function<void()>& write) {
    try {
      if (!path.empty()) {
        write();
      }
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  void fail(std::string_view reason) {
    console_.error(reason);
    failed_ = true;
  }

  const RunConfig& config_;
  const Console& console_;
  ThreadPool pool_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<BatchSource> input_;
  std::optional<Trainer> trainer_;
  HealthMonitor health_;
  Result result_;
  bool failed_ = false;
};

}  // namespace

Outcome run_benchmark(const RunConfig& config, const Console& console) {
  console.print(format_header(config.setup));
  for (const auto& path : {config.outputs.weights, config.outputs.batch, config.outputs.result}) {
    if (!path.empty()) {
      require_writable(path);
    }
  }
  return Benchmark(config, console).run();
}

}  // namespace cnnbench
