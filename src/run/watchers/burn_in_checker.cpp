#include <algorithm>
#include <optional>
#include <stdexcept>
#include <vector>

#include "base/format.h"
#include "base/resources.h"
#include "base/text.h"
#include "measure/fixed_step.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

// Fixes the batch and the weights that the timed steps begin with, and repeats that step on every replica.
// Checks go by step numbers, so that all workers of a job pause together.
class BurnInChecker final : public Watcher {
 public:
  explicit BurnInChecker(Run& run) : run_(run) {
    facts_.covers_whole_step = run.config.engine.record->repeats_exactly;
  }

  void before_step(int64_t number) override {
    const bool due = steps_.empty() || timed_steps_ % run_.config.watch.burn_in_period_steps == 0;
    if (number < 1 || !has_stepped_ || !due) {
      return;
    }
    run_.workload.main().input->hold();
    check();
    if (run_.config.update.synchronous) {  // or else workers take different numbers of steps
      hear_other_workers();
    }
  }

  void step_ends(const TimedStep& step, std::optional<double> /*shown_speed*/) override {
    timed_steps_ = std::max<int64_t>(step.number, 0);
    has_stepped_ = true;
  }

  bool has_enough() const override { return facts_.failed(); }

  void network_is_spare(Result& result) override {
    if (facts_.failed() && result.stopped_by == StopReason::kPeer) {
      result.stopped_by = StopReason::kChecksum;
    }
    if (has_stepped_ && !facts_.failed() && !result.partial) {
      check();
    }
    hear_other_workers();
    result.burn_in = facts_;
  }

 private:
  void require_room() const {
    const Stage& stage = run_.workload.main();
    const MemoryBudget budget = run_.job.host().memory();
    const int64_t bytes =
        FixedStep::bytes_needed(stage.trainer->step_graph().graph) * std::ssize(stage.trainers);
    if (bytes > budget.bytes) {
      throw RunError(
          formatted("--burn_in needs {} for copies of the weights and the batch, but {} is left, limited by "
                    "{}. Free some memory, or lower --batch_size.",
                    format_bytes(bytes), format_bytes(budget.bytes), budget.limited_by));
    }
  }

  std::vector<uint32_t> run_fixed_steps() {
    std::vector<uint32_t> checksums(steps_.size());
    run_.workload.replicas().each([&](int replica) {
      if (!steps_[replica]) {
        Trainer& trainer = *run_.workload.main().trainers[replica];
        steps_[replica].emplace(trainer.step_graph().graph, trainer.program(), facts_.covers_whole_step);
      }
      checksums[replica] = steps_[replica]->run();
    });
    return checksums;
  }

  void check() {
    try {
      if (steps_.empty()) {
        require_room();
        steps_.resize(run_.workload.replicas().size());
        expected_ = run_fixed_steps();
        facts_.replicas = std::ssize(steps_);
        facts_.checksum = expected_.front();
      }
      compare(run_fixed_steps());
    } catch (const RunError& error) {
      // As a RunError it would only drop this watcher, and the run would go on unchecked on the wrong
      // weights.
      throw std::runtime_error(error.what());
    }
  }

  void compare(const std::vector<uint32_t>& found) {
    ++facts_.checks;
    for (int replica = 0; replica < std::ssize(found); ++replica) {
      if (found[replica] != expected_[replica]) {
        facts_.mismatches.push_back({.step = timed_steps_, .replica = replica, .checksum = found[replica]});
        const Replicas& replicas = run_.workload.replicas();
        fail(formatted(
            "after {} timed steps, the fixed step of {} on {} gave checksum {:08x} instead of {:08x}. "
            "The same work gave another result: test the memory of {}, and check its cooling, power "
            "and clock settings.",
            timed_steps_, replicas.name(replica), replicas.place(replica), found[replica], expected_[replica],
            run_.result.machine.hostname));
      }
    }
  }

  void hear_other_workers() {
    if (run_.job.any(facts_.failed()) && !facts_.failed()) {
      facts_.failed_elsewhere = true;
      fail(formatted(
          "after {} timed steps, the fixed step of another worker gave another result. That worker's "
          "log names the replica and its machine.",
          timed_steps_));
    }
  }

  void fail(const std::string& message) {
    run_.result.warnings.push_back({.code = "checksum_changed", .message = message});
    run_.watchers.report_failure(RunError(message));
  }

  Run& run_;
  BurnIn facts_;
  std::vector<std::optional<FixedStep>> steps_;  // by replica, as is the next
  std::vector<uint32_t> expected_;
  int64_t timed_steps_ = 0;
  bool has_stepped_ = false;
};

}  // namespace

std::unique_ptr<Watcher> make_burn_in_checker(Run& run) { return std::make_unique<BurnInChecker>(run); }

}  // namespace cnnbench
