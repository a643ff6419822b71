#include "run/convnet_timing.h"

#include <deque>
#include <memory>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "training/weights.h"

namespace cnnbench::run {
namespace {

// The scripts' images have a deviation of 0.1, and all their labels are 1.
class ConvnetTask final : public training::Classification {
 public:
  using training::Classification::Classification;

  std::vector<input::Feed> inputs(int64_t examples) const override {
    std::vector<input::Feed> feeds = training::Classification::inputs(examples);
    feeds[0].noise = {.deviation = 0.1F / 0.8796F};  // truncation takes the rest
    return feeds;
  }

  std::vector<input::Feed> targets(int64_t examples) const override {
    std::vector<input::Feed> feeds = training::Classification::targets(examples);
    feeds[0].noise = {.first_id = 1, .ids = 1};
    return feeds;
  }
};

std::vector<double> time_phase(StepLoop& loop, const measure::RunSetup& setup,
                               const report::Console& console) {
  constexpr int64_t kStepsBetweenLines = 10;
  loop.load({training::drawn_weights(loop.step_graph().graph, loop.planned().seed, loop.devices().pool(0))});
  loop.open_input();
  loop.start();
  for (int64_t count = 0; count < setup.warmup_steps; ++count) {
    loop.step();
  }
  loop.restart_clocks();
  measure::TimedStep step;
  while (step.number < setup.timed_steps) {
    step = loop.step();
    if (step.number % kStepsBetweenLines == 0) {
      console.print(report::format_convnet_step(report::local_timestamp(), step.number, step.seconds));
    }
  }
  const HostTensor logits =
      training::read_tensor(loop.step_graph().graph, loop.replica().program(), loop.step_graph().output);
  if (!training::is_finite(logits)) {
    throw RunError(
        "the logits are not finite, so this timing cannot be trusted. Try --disable_passes to find the "
        "kernel at fault.");
  }
  return loop.timings().step_seconds;
}

}  // namespace

LoopPlan convnet_plan(const RunConfig& benchmark, report::ConvnetPhase phase) {
  const auto task = std::make_shared<const ConvnetTask>(benchmark.model, benchmark.step.classes);
  const auto seed = static_cast<uint64_t>(benchmark.setup.seed);
  return {.task = task,
          .step = {.batch_size = benchmark.step.batch_size,
                   .data_format = benchmark.step.data_format,
                   .forward_only = phase == report::ConvnetPhase::kForward,
                   .updates = false,
                   .dropout = false,
                   .scores = false},
          .input = task->choose_input({}, seed, input::Split::kTraining),
          .seed = seed};
}

void time_convnet(const ConvnetConfig& config, const RunConfig& benchmark, const report::Console& console) {
  for (const auto& path : {config.csv_file, config.json_file}) {
    if (!path.empty()) {
      require_writable(path);
    }
  }
  const JobConfig alone;
  const Job job(alone, console);
  Devices devices(benchmark.devices(), job);
  std::deque<StepLoop> loops;
  std::vector<StepLoop*> all;
  // Each phase frees its memory, so each must fit alone. The last needs the most, and is checked first.
  for (const report::ConvnetPhase phase : std::views::reverse(config.phases)) {
    all.push_back(&loops.emplace_front(devices, job));
    all.back()->plan(convnet_plan(benchmark, phase));
    fit_loops(std::span(all).last(1), HostCopies::kNone, console);
  }
  console.remark(formatted("{}, batch {}, {}, threads: {}; {}", benchmark.model.name,
                           benchmark.step.batch_size, benchmark.setup.precision, devices.pool(0).threads(),
                           devices.engine(0).description()));
  if (const std::optional<training::SelfCheck> check = check_engines(all)) {
    console.remark(formatted("Self-check passed: worst error {:.1e}, of {:.1e} allowed", check->worst_error,
                             check->tolerance));
  }
  std::vector<report::PhaseTiming> timings;
  for (const report::ConvnetPhase phase : config.phases) {
    timings.push_back(report::summarize_phase(phase, time_phase(loops.front(), benchmark.setup, console)));
    loops.pop_front();
    console.print(report::format_phase(timings.back()));
  }
  if (!config.csv_file.empty()) {
    write_file(config.csv_file, report::format_phases_csv(timings));
  }
  if (!config.json_file.empty()) {
    write_file(config.json_file, report::format_phases_json(timings));
  }
}

}  // namespace cnnbench::run
