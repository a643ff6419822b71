#include <filesystem>
#include <optional>

#include "base/wall_time.h"
#include "measure/usage_meter.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

bool ran_all_steps(const RunConfig& config, const Result& result) {
  const RunSetup& setup = config.setup;
  if (setup.mode == Mode::kEvaluation || !result.has_steps()) {
    return true;
  }
  if (setup.mode == Mode::kForwardOnly) {
    return std::ssize(result.timings.step_seconds) == setup.timed_steps;
  }
  // This also holds for a run that resumed, and for workers that took unequal shares.
  return result.final_global_step / config.updates_per_round() >= setup.warmup_steps + setup.timed_steps;
}

// Other watchers know better, if it was they that ended the run.
StopReason plain_stop_reason(const RunConfig& config, const Result& result) {
  if (result.partial) {
    return StopReason::kSignal;
  }
  if (result.reached_target()) {
    return StopReason::kTarget;
  }
  return ran_all_steps(config, result) ? StopReason::kSteps : StopReason::kPeer;
}

// Notes the circumstances of every run.
class Recorder final : public Watcher {
 public:
  explicit Recorder(Run& run) : config_(run.config) {
    std::error_code ignored;  // the folder may have been deleted
    run.result.provenance = {.label = run.config.watch.label,
                             .flags = run.config.watch.flags,
                             .working_directory = std::filesystem::current_path(ignored).string(),
                             .start_time = utc_timestamp(),
                             .start_unix_seconds = unix_seconds(),
                             .environment = recordable_environment()};
    run.result.machine = describe_machine();
  }

  void before_step(int64_t number) override {
    if (number == 1) {
      meter_.emplace();
    } else if (meter_) {
      meter_->sample();
    }
  }

  void evaluation_ends(const Evaluation& /*evaluation*/) override {
    if (config_.setup.mode == Mode::kEvaluation) {
      stop_meter();
    }
  }

  void training_ends() override { stop_meter(); }

  void run_ends(Result& result) override {
    stop_meter();
    result.usage = usage_;
    result.stopped_by = plain_stop_reason(config_, result);
  }

 private:
  void stop_meter() {
    if (meter_) {
      usage_ = meter_->finish();
      meter_.reset();
    }
  }

  const RunConfig& config_;
  std::optional<UsageMeter> meter_;
  std::optional<Usage> usage_;
};

}  // namespace

std::unique_ptr<Watcher> make_recorder(Run& run) { return std::make_unique<Recorder>(run); }

}  // namespace cnnbench
