#include <algorithm>
#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/text.h"
#include "measure/statistics.h"
#include "report/json_text.h"
#include "report/run_log.h"
#include "run/interruption.h"
#include "run/run.h"
#include "run/shared_weights.h"
#include "training/train_folder.h"

namespace cnnbench::run {
namespace {

// A chief that seemed lost may be writing its own checkpoint, and then gives the folder up soon.
std::unique_ptr<Watcher> wait_for_folder(Run& run, const CheckpointConfig& config) {
  constexpr double kWaitSeconds = 5;
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    try {
      return make_checkpoint_saver(run, run.training, config);
    } catch (const RunError&) {
      if (waited.seconds() > kWaitSeconds) {
        throw;
      }
    }
  }
}

// Workers that are cut off from each other all take themselves for the first survivor.
bool is_saved_already(const Run& run, const std::filesystem::path& folder, int64_t own_step) {
  const std::optional<std::filesystem::path> newest = training::find_checkpoint(folder);
  const int64_t step = newest ? training::step_in_name(*newest).value_or(-1) : -1;
  return step >= own_step && step <= own_step + run.config.updates_per_round();
}

void save_in_place_of_chief(Run& run) {
  CheckpointConfig config{.train_dir = run.config.watch.rescue_dir};  // which deletes no older checkpoint
  std::unique_ptr<Watcher> saver;
  try {
    saver = wait_for_folder(run, config);
  } catch (const RunError&) {  // a frozen chief keeps its lock, and so for a while does a dead host on NFS
    config.train_dir /= "rescued";
    saver = wait_for_folder(run, config);
  }
  if (is_saved_already(run, config.train_dir, run.training.replica().global_step())) {
    return;
  }
  saver->step_ends({}, std::nullopt);
  saver->training_ends();
  if (!run.result.checkpoints.saved.empty()) {
    run.console.note(
        formatted("the chief does not answer, so {} has saved '{}'. To go on from it, give the "
                  "chief that folder, as with --train_dir={}",
                  run.job.own_name(), run.result.checkpoints.saved, config.train_dir.string()));
  }
}

// After the job has failed and the watchers have been told, saves what they have not: the chief's
// --save_weights, or the checkpoint of a chief that is lost. Reports its own failures, and throws none.
void rescue_training(Run& run) {
  if (!run.job.must_rescue()) {
    return;
  }
  training::Replica& first = run.training.replica();
  try {
    if (!run.job.is_chief()) {
      save_in_place_of_chief(run);
    } else if (!run.config.outputs.weights.empty()) {
      first.collect_state();
      write_weights_file(run);
    }
  } catch (const RunError& error) {
    run.console.error(formatted("{} could not save the training: {}", run.job.own_name(), error.what()));
  }
  if (first.exchange().has_lost_slots()) {
    run.console.note(
        "the weights are whole, but the optimizer's slots that a lost server held start afresh.");
  }
}

class TrainingPhases {
 public:
  explicit TrainingPhases(Run& run)
      : run_(run),
        setup_(run.config.setup),
        loop_(run.training),
        first_(loop_.replica()),
        synchronous_(run.config.update.synchronous),
        updates_per_round_(run.config.updates_per_round()),
        // As in tf_cnn_benchmarks, the earlier run's warm-up counts as done. This one's makes up for it.
        timed_steps_(setup_.timed_steps -
                     (run_.config.step.forward_only ? 0 : first_.global_step() / updates_per_round_)),
        last_global_step_(first_.global_step() + (setup_.warmup_steps + timed_steps_) * updates_per_round_) {}

  void run() {
    try {
      train_and_evaluate();
    } catch (const RunError&) {
      // Damaged input, a closed console or a lost peer is no reason to lose the training so far.
      end_training();
      if (loop_.has_stepped()) {
        rescue_training(run_);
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
    run_.devices.each([&](int index) { loop_.replica(index).finish(); });
    run_.result.final_global_step = first_.global_step();
    end_training();
    loop_.close_input();
    check_weights();
    if (run_.evaluates() && !run_.result.partial) {
      run_.console.print("Done with training");
      if (!reached_target()) {
        run_.console.print(formatted("Running final evaluation at global_step {}", first_.global_step()));
        evaluate(run_, first_.global_step(), since_first_step_);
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
                    checkpoint, first_.global_step(), setup_.timed_steps));
    } else if (!checkpoint.empty() && run_.config.step.forward_only) {
      run_.console.note(formatted("using the weights of '{}'.", checkpoint));
    } else if (!checkpoint.empty()) {
      run_.console.note(formatted("going on from '{}' at global step {}, with {} of {} steps left to time.",
                                  checkpoint, first_.global_step(), timed_steps_, setup_.timed_steps));
    }
  }

  void warm_up() {
    const int64_t steps = setup_.warmup_steps;
    if (setup_.warmup_was_rounded) {
      run_.console.print(formatted("Round up warm up steps to {} to match batch_group_size", steps));
    }
    run_.console.print("Running warm up");
    for (int64_t number = 1 - steps; number <= 0 && !must_stop(); ++number) {
      measure::TimedStep step = take_step(number);
      run_.check_health(step, "warm-up");
      step.number = number;
      run_.watchers.tell(&Watcher::step_ends, step, std::nullopt);
    }
  }

  void measure() {
    measure::Result& result = run_.result;
    if (run_.job.any(wants_stop())) {  // also the barrier at which the clocks start
      result.partial = true;
      return;
    }
    const DisplayConfig& display = run_.config.display;
    const report::StepColumns columns{.loss_name = setup_.loss_type,
                                      .metrics = display.accuracy ? loop_.step_graph().scorer.metrics
                                                                  : std::vector<training::MetricName>()};
    measure::SpeedStatistics statistics(
        setup_.global_batch_size / (run_.config.job.has_one_log ? 1 : run_.config.job.workers),
        display.smoothing);
    run_.console.print("Done warm up");
    if (!synchronous_) {
      run_.console.print("Waiting for other replicas to finish warm up");  // scripts may wait for this line
    }
    run_.console.print(report::format_step_heading(columns));
    barrier_seconds_ = 0;
    loop_.restart_clocks();
    // A worker that waits for no other may take any share of the job's steps.
    const int64_t most_steps = timed_steps_ * (synchronous_ ? 1 : updates_per_round_);
    for (int64_t number = 1; number <= most_steps && !must_stop(); ++number) {
      const measure::TimedStep step = take_step(number);
      statistics.add(step.seconds);
      std::optional<double> shown_speed;
      if (number == 1 || number % display.every == 0) {
        const measure::Speed speed = statistics.speed();
        run_.console.print(report::format_step_line(columns, step, speed));
        shown_speed = speed.mean;
      }
      run_.check_health(step, "timed");
      run_.watchers.tell(&Watcher::step_ends, step, shown_speed);
      if (number < timed_steps_ && run_.config.evaluation.is_due(number) &&
          !run_.job.any(Interruption::requested())) {
        pause_to_evaluate();
      }
    }
    measure::Timings timings = loop_.timings();
    const bool is_whole =
        synchronous_ ? std::ssize(timings.step_seconds) == timed_steps_ : has_reached_last_step();
    result.partial = !run_.job.any(is_whole || is_done());
    report_timings(run_, std::move(timings), barrier_seconds_);
  }

  measure::TimedStep take_step(int64_t number) {
    const Stopwatch pause;
    run_.watchers.tell(&Watcher::before_step, number);
    loop_.exclude(pause.seconds());
    run_.watchers.tell(&Watcher::step_starts, number);
    // A failure of the job shows only when the step ends, so the watchdog must allow for that much.
    constexpr double kStepsOfGrace = 3;
    run_.job.allow_for_saving(kStepsOfGrace * longest_step_seconds_);
    const measure::TimedStep step = loop_.step();
    longest_step_seconds_ = std::max(longest_step_seconds_, step.seconds);
    allow_long_saves();
    return step;
  }

  void check_weights() {
    const bool has_several = run_.config.replicas * run_.config.job.workers > 1;
    if (run_.result.cluster && has_several && synchronous_ && !run_.config.step.forward_only &&
        !loop_.has_independent_weights()) {
      require_equal_weights(loop_);
      run_.result.cluster->weights_agree = true;
    }
  }

  void pause_to_evaluate() {
    const Stopwatch pause;
    loop_.hold_input();
    run_.console.print(formatted("Running evaluation at global_step {}", first_.global_step()));
    evaluate(run_, first_.global_step(), since_first_step_);
    if (reached_target()) {
      run_.console.print(formatted("Stopping, as eval accuracy at least {} was reached",
                                   report::json_number(*setup_.target_top_1)));
    } else if (!Interruption::requested()) {
      run_.console.print("Resuming training");
    }
    loop_.exclude(pause.seconds());
  }

  bool wants_stop() {
    return run_.relay.controller_wants_stop() || Interruption::requested() || is_done() ||
           first_.exchange().stop_requested();
  }

  // Workers stop together, after the same step unless they are asynchronous.
  bool must_stop() {
    if (!synchronous_) {
      if (wants_stop()) {
        first_.exchange().request_stop();  // the servers hear of it in one more step
      }
      return first_.exchange().stop_requested() || has_reached_last_step();
    }
    const Stopwatch wait;
    const bool stop = run_.job.any(wants_stop());
    barrier_seconds_ += wait.seconds();
    return stop;
  }

  bool has_reached_last_step() const { return first_.global_step() >= last_global_step_; }
  bool is_done() const { return reached_target() || run_.watchers.have_enough(); }
  bool reached_target() const { return run_.result.reached_target(); }

  Run& run_;
  const measure::RunSetup& setup_;
  StepLoop& loop_;
  training::Replica& first_;
  bool synchronous_;
  int64_t updates_per_round_;
  int64_t timed_steps_;
  int64_t last_global_step_;
  Stopwatch since_first_step_;
  double barrier_seconds_ = 0;
  double longest_step_seconds_ = 0;
  bool has_ended_ = false;
};

}  // namespace

void train(Run& run) { TrainingPhases(run).run(); }

}  // namespace cnnbench::run
