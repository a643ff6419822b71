#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "base/wall_time.h"
#include "run/record_files.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_in(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// Traces the next-to-last step of the warm-up, or else the first step that there is.
class Tracer final : public Watcher {
 public:
  explicit Tracer(Run& run)
      : run_(run),
        config_(run.config.watch.trace),
        traced_step_(std::max<int64_t>(-1, 1 - run.config.setup.warmup_steps)) {
    prepare_record_file(config_.file, "trace_file");
  }

  void step_starts(int64_t number) override {
    if (number != traced_step_) {
      return;
    }
    spans_ = {{.name = "step", .category = "step"}};
    unix_start_seconds_ = unix_seconds();
    program().observe([this, start = Clock::now()](const KernelTime& kernel) {
      spans_.push_back({.name = std::string(kernel.name),
                        .category = std::string(kernel.phase),
                        .shapes = std::string(kernel.shapes),
                        .flops = kernel.flops,
                        .start_seconds = seconds_in(kernel.start - start),
                        .seconds = seconds_in(kernel.end - kernel.start)});
      spans_.front().flops += kernel.flops;
    });
  }

  void step_ends(const TimedStep& step, std::optional<double> /*shown_speed*/) override {
    if (step.number != traced_step_) {
      return;
    }
    program().observe({});
    spans_.front().seconds = step.seconds;
    run_.console.print("Dumping trace to " + config_.file.string());
    write_trace(config_, spans_, run_.config.setup.devices.front(), unix_start_seconds_);
  }

 private:
  Program& program() { return run_.workload.main().trainer->program(); }

  Run& run_;
  const TraceConfig& config_;
  int64_t traced_step_;
  std::vector<TraceSpan> spans_;
  double unix_start_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Watcher> make_tracer(Run& run) { return std::make_unique<Tracer>(run); }

}  // namespace cnnbench
