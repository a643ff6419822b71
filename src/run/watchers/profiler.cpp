#include <optional>

#include "base/clock.h"
#include "engines/cpu/peaks.h"
#include "measure/disturbance.h"
#include "measure/kernel_tally.h"
#include "measure/usage_meter.h"
#include "run/interruption.h"
#include "run/watchers/watchers.h"
#include "training/scalars.h"

namespace cnnbench {
namespace {

constexpr int kMostProfiledSteps = 7;
constexpr int kFewestProfiledSteps = 3;
constexpr double kProfileSeconds = 15;

// Steps on the last batch that leave the weights as they are, so that the network cannot diverge on it.
void stop_learning(Trainer& trainer) {
  if (const std::optional<StepGraph::Training>& training = trainer.step_graph().training) {
    write_scalar(trainer.program(), training->rate, 0);
    write_scalar(trainer.program(), training->divisor, trainer.own_divisor());
  }
}

// Steps and peaks take turns, so that both see the machine in the same state.
Profile profile_steps(Trainer& trainer, ThreadPool& pool, const EngineConfig& engine) {
  std::optional<cpu::PeakMeter> meter;
  if (!engine.gpu) {
    meter.emplace(pool, engine.precision);
  }
  stop_learning(trainer);
  const auto tally = std::make_shared<KernelTally>();  // shared, in case a step throws
  trainer.program().observe([tally](const KernelTime& kernel) { tally->add(kernel); });
  const Stopwatch whole;
  for (int steps = 1; steps <= kMostProfiledSteps; ++steps) {
    const Stopwatch step;
    trainer.program().run_step();
    tally->end_step(step.seconds());
    if (meter) {
      meter->measure();
    }
    if (Interruption::requested() || (steps >= kFewestProfiledSteps && whole.seconds() > kProfileSeconds)) {
      break;
    }
  }
  trainer.program().observe({});
  return tally->profile(meter ? meter->peaks() : Peaks(), trainer.step_graph().graph.flops());
}

class Profiler final : public Watcher {
 public:
  explicit Profiler(Run& run) : run_(run) {}

  void network_is_spare(Result& result) override {
    if (result.partial || !result.has_steps()) {
      result.profile.reset();
      run_.console.note("there is no profile, because the timed steps were interrupted or none ran.");
      return;
    }
    Replicas& replicas = run_.workload.replicas();
    const UsageMeter meter;
    replicas.on(0, [&] {
      result.profile =
          profile_steps(*run_.workload.main().trainer, replicas.pool(0), replicas.engine_config(0));
    });
    if (disturbance_of(meter.finish())) {
      run_.console.note(
          "other work shared the CPUs during the profile, so its peaks and rates may be too low.");
    }
  }

 private:
  Run& run_;
};

}  // namespace

std::unique_ptr<Watcher> make_profiler(Run& run) { return std::make_unique<Profiler>(run); }

}  // namespace cnnbench
