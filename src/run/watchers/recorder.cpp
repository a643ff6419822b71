#include <filesystem>
#include <optional>

#include "base/format.h"
#include "base/wall_time.h"
#include "measure/disturbance.h"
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

std::optional<std::string> disturbance_of_job(const Result& result) {
  if (!result.cluster || result.cluster->workers == 1 || result.cluster->disturbances.empty()) {
    return disturbance_of(result);
  }
  const std::vector<std::string>& all = result.cluster->disturbances;
  return all.size() == 1 ? all[0] : formatted("{} Workers disturbed: {}.", all[0], all.size());
}

// Notes the circumstances of every run.
class Recorder final : public Watcher {
 public:
  explicit Recorder(Run& run) : run_(run) {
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

  void timing_ends(Result& result) override {
    if (meter_) {
      result.usage = meter_->finish();
      meter_.reset();
    }
  }

  void training_ends() override { timing_ends(run_.result); }

  void run_ends(Result& result) override {
    timing_ends(result);
    result.stopped_by = plain_stop_reason(run_.config, result);
    std::erase_if(result.warnings, [](const Warning& old) { return old.code == "disturbed"; });  // of a poll
    if (const std::optional<std::string> causes = disturbance_of_job(result)) {
      run_.warn({.code = "disturbed",
                 .message = "the run was disturbed, so the machine is faster than it shows. " + *causes});
    }
  }

 private:
  Run& run_;
  std::optional<UsageMeter> meter_;
};

}  // namespace

std::unique_ptr<Watcher> make_recorder(Run& run) { return std::make_unique<Recorder>(run); }

}  // namespace cnnbench
