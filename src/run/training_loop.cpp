#include "run/training_loop.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "base/format.h"
#include "measure/statistics.h"
#include "report/json_text.h"
#include "report/run_log.h"
#include "run/cluster_summary.h"
#include "run/evaluation_loop.h"
#include "run/interruption.h"
#include "run/rescue.h"
#include "run/shared_weights.h"

namespace cnnbench {
namespace {

class TrainingLoop {
 public:
  explicit TrainingLoop(Run& run)
      : run_(run),
        setup_(run.config.setup),
        stage_(run.workload.main()),
        trainer_(*stage_.trainer),
        synchronous_(run.config.update.synchronous),
        updates_per_round_(run.config.updates_per_round()),
        // As in tf_cnn_benchmarks, the earlier run's warm-up counts as done. This one's makes up for it.
        timed_steps_(setup_.timed_steps -
                     (stage_.step.forward_only ? 0 : trainer_.global_step() / updates_per_round_)),
        last_global_step_(trainer_.global_step() +
                          (setup_.warmup_steps + timed_steps_) * updates_per_round_) {}

  void run() {
    try {
      train_and_evaluate();
    } catch (const RunError&) {
      // Damaged input, a closed console or a lost peer is no reason to lose the training so far.
      end_training();
      if (last_step_) {
        rescue_training(run_, *last_step_);
      }
      run_.job.allow_for_saving(0);
      throw;
    }
  }

 private:
  void train_and_evaluate() {
    explain_resumption();
    if (timed_steps_ > 0) {
      warm_up();
      measure();
    }
    finish();
    run_.result.final_global_step = trainer_.global_step();
    end_training();
    stage_.input.reset();
    check_weights();
    if (run_.workload.evaluation() != nullptr && !run_.result.partial) {
      run_.console.print("Done with training");
      if (!reached_target()) {
        run_.console.print(formatted("Running final evaluation at global_step {}", trainer_.global_step()));
        evaluate(run_, trainer_.global_step(), since_first_step_);
      }
    }
  }

  void end_training() {
    allow_long_saves();
    if (!std::exchange(has_ended_, true)) {
      run_.watchers.tell(&Watcher::training_ends);
    }
  }

  void allow_long_saves() const { run_.job.allow_for_saving(run_.config.job.deadlines.message); }

  void explain_resumption() const {
    const std::string& checkpoint = run_.result.checkpoints.loaded;
    if (!run_.job.is_chief()) {
      return;
    }
    if (timed_steps_ <= 0) {
      run_.console.note(
          formatted("nothing is left to do: '{}' is at global step {}, and this run asks for {} steps. Raise "
                    "--num_batches or --num_epochs to train on, or give another --train_dir to start afresh.",
                    checkpoint, trainer_.global_step(), setup_.timed_steps));
    } else if (!checkpoint.empty() && stage_.step.forward_only) {
      run_.console.note(formatted("using the weights of '{}'.", checkpoint));
    } else if (!checkpoint.empty()) {
      run_.console.note(formatted("going on from '{}' at global step {}, with {} of {} steps left to time.",
                                  checkpoint, trainer_.global_step(), timed_steps_, setup_.timed_steps));
    }
  }

  void warm_up() {
    const int64_t steps = setup_.warmup_steps;
    if (setup_.warmup_was_rounded) {
      run_.console.print(formatted("Round up warm up steps to {} to match batch_group_size", steps));
    }
    run_.console.print("Running warm up");
    run_steps(1 - steps, steps, [&](TimedStep step) {
      run_.check_health(step, "warm-up");
      step.number -= steps;
      run_.watchers.tell(&Watcher::step_ends, step, std::nullopt);
    });
  }

  void measure() {
    Result& result = run_.result;
    if (run_.job.any(wants_stop())) {  // also the barrier at which the clocks start
      result.partial = true;
      return;
    }
    const StepColumns columns{
        .loss_name = setup_.loss_type,
        .accuracy = run_.config.display.accuracy,
        .examples = setup_.global_batch_size / (run_.config.job.has_one_log ? 1 : run_.config.job.workers)};
    SpeedStatistics statistics(columns.examples, run_.config.display.smoothing);
    run_.console.print("Done warm up");
    if (!synchronous_) {
      run_.console.print("Waiting for other replicas to finish warm up");  // scripts may wait for this line
    }
    run_.console.print(format_step_heading(columns));
    stage_.restart_clocks();
    run_.paused_seconds = barrier_seconds_ = 0;
    // A worker that waits for no other may take any share of the job's steps.
    const int64_t most_steps = timed_steps_ * (synchronous_ ? 1 : updates_per_round_);
    result.timings = run_steps(1, most_steps, [&](const TimedStep& step) {
      statistics.add(step.seconds);
      std::optional<double> shown_speed;
      if (step.number == 1 || step.number % run_.config.display.every == 0) {
        const Speed speed = statistics.speed();
        run_.console.print(format_step_line(columns, step, speed));
        shown_speed = speed.mean;
      }
      run_.check_health(step, "timed");
      run_.watchers.tell(&Watcher::step_ends, step, shown_speed);
      if (step.number < timed_steps_ && run_.config.evaluation.is_due(step.number) &&
          !run_.job.any(Interruption::requested())) {
        pause_to_evaluate();
      }
    });
    result.timings.seconds -= run_.paused_seconds;
    const bool is_whole =
        synchronous_ ? std::ssize(result.timings.step_seconds) == timed_steps_ : has_reached_last_step();
    result.partial = !run_.job.any(is_whole || is_done());
    result.cluster = gather_cluster_facts(run_, barrier_seconds_);
  }

  void finish() {
    run_.workload.replicas().each([&](int replica) { stage_.updater(replica).finish(); });
  }

  void check_weights() {
    const bool has_several = run_.config.replicas * run_.config.job.workers > 1;
    if (run_.result.cluster && has_several && synchronous_ && !stage_.step.forward_only &&
        !stage_.has_independent_weights()) {
      require_equal_weights(run_);
      run_.result.cluster->weights_agree = true;
    }
  }

  void pause_to_evaluate() {
    const Stopwatch pause;
    stage_.input->hold();
    run_.console.print(formatted("Running evaluation at global_step {}", trainer_.global_step()));
    evaluate(run_, trainer_.global_step(), since_first_step_);
    if (reached_target()) {
      run_.console.print(
          formatted("Stopping, as eval accuracy at least {} was reached", json_number(*setup_.target_top_1)));
    } else if (!Interruption::requested()) {
      run_.console.print("Resuming training");
    }
    run_.paused_seconds += pause.seconds();
  }

  // Watchers know the first of these steps as `number`.
  Timings run_steps(int64_t number, int64_t count, const std::function<void(const TimedStep&)>& observe) {
    const auto step = [&](const NextBatch& next) {
      run_.watchers.tell(&Watcher::step_starts, number++);
      // A failure of the job shows only when the pass ends. Saving may take any time.
      constexpr double kStepsOfGrace = 3;
      run_.job.allow_for_saving(kStepsOfGrace * longest_step_seconds_);
      const Stopwatch clock;
      const StepResult own = stage_.run_step(next);
      longest_step_seconds_ = std::max(longest_step_seconds_, clock.seconds());
      allow_long_saves();
      last_step_ = TimedStep{.result = own};
      return run_.config.job.has_one_log ? combine_workers(run_.job, own) : own;
    };
    return time_steps(count, *stage_.input, step, observe, [&] {
      if (must_stop()) {
        return true;
      }
      const Stopwatch pause;
      run_.watchers.tell(&Watcher::before_step, number);
      run_.paused_seconds += pause.seconds();
      return false;
    });
  }

  bool wants_stop() {
    return run_.relay.controller_wants_stop() || Interruption::requested() || is_done() ||
           stage_.updater(0).stop_requested();
  }

  // Workers stop together, after the same step unless they are asynchronous.
  bool must_stop() {
    if (!synchronous_) {
      if (wants_stop()) {
        stage_.updater(0).request_stop();  // the servers hear of it in one more step
      }
      return stage_.updater(0).stop_requested() || has_reached_last_step();
    }
    const Stopwatch wait;
    const bool stop = run_.job.any(wants_stop());
    barrier_seconds_ += wait.seconds();
    return stop;
  }

  bool has_reached_last_step() const { return trainer_.global_step() >= last_global_step_; }
  bool is_done() const { return reached_target() || run_.watchers.have_enough(); }
  bool reached_target() const { return run_.result.reached_target(); }

  Run& run_;
  const RunSetup& setup_;
  Stage& stage_;
  Trainer& trainer_;
  bool synchronous_;
  int64_t updates_per_round_;
  int64_t timed_steps_;
  int64_t last_global_step_;
  Stopwatch since_first_step_;
  double barrier_seconds_ = 0;
  double longest_step_seconds_ = 0;
  std::optional<TimedStep> last_step_;
  bool has_ended_ = false;
};

}  // namespace

void train(Run& run) { TrainingLoop(run).run(); }

}  // namespace cnnbench
