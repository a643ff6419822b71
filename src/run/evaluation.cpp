#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "base/text.h"
#include "report/run_log.h"
#include "run/interruption.h"
#include "run/run.h"
#include "run/shared_weights.h"

namespace cnnbench::run {
namespace {

// What one worker has found on its own part of the validation data.
struct WorkerScores {
  training::Scores scores;
  double seconds = 0;
  bool inputs_differ = false;  // one example that is repeated gets the same output from any network
};

class Evaluator {
 public:
  explicit Evaluator(Run& run) : run_(run), loop_(run.evaluation), is_main_(!run.trains()) {}

  void run(int64_t global_step, const Stopwatch& since_first_step) {
    run_.watchers.tell(&Watcher::evaluation_starts);
    if (!is_main_) {
      share_statistics(run_.training);
    }
    loop_.open_input();
    loop_.restart_clocks();
    while (!is_complete() && !Interruption::requested()) {
      take_step();
    }
    measure::Timings timings = loop_.timings();
    // So the next evaluation sees the same examples, and no decoding for it slows the training down.
    loop_.close_input();
    own_.seconds = timings.seconds;
    const measure::Evaluation evaluation =
        of_all_workers({.global_step = global_step, .elapsed_seconds = since_first_step.seconds()});

    const bool complete = !run_.job.any(!is_complete());
    run_.result.partial = !complete;
    if (is_main_) {
      report_timings(run_, std::move(timings), 0);
    }
    if (complete || (is_main_ && evaluation.examples > 0)) {
      if (evaluation.ignores_inputs) {
        warn_of_equal_outputs(global_step);
      }
      run_.result.evaluations.push_back(evaluation);
      run_.console.print(report::format_accuracy(evaluation));
    }
    if (complete) {
      run_.watchers.tell(&Watcher::evaluation_ends, evaluation);
    }
  }

 private:
  void take_step() {
    ++steps_;
    if (is_main_) {
      const Stopwatch pause;
      run_.watchers.tell(&Watcher::before_step, steps_);
      loop_.exclude(pause.seconds());
      run_.watchers.tell(&Watcher::step_starts, steps_);
    }
    const measure::TimedStep step = loop_.step();
    compare_inputs(loop_.last_batch());
    passes_ += loop_.last_batch().ends_pass ? 1 : 0;
    own_.scores.add(step.result.scores);

    unshown_examples_ += step.result.scores.examples;
    unshown_seconds_ += step.seconds;
    if (step.number % run_.config.display.every == 0) {
      const auto examples = static_cast<double>(std::exchange(unshown_examples_, 0));
      run_.console.print(
          report::format_evaluation_step(step.number, examples / std::exchange(unshown_seconds_, 0)));
    }
    run_.check_health(step, "evaluation");
    if (is_main_) {
      run_.watchers.tell(&Watcher::step_ends, step, std::nullopt);
    }
  }

  bool is_complete() const {
    const EvaluationLength& length = run_.config.evaluation.length;
    return (length.steps > 0 && steps_ == length.steps) || (length.passes > 0 && passes_ == length.passes);
  }

  void compare_inputs(const input::Batch& batch) {
    for (int64_t row = 0; row < batch.examples - batch.padding && !own_.inputs_differ; ++row) {
      const input::Batch example = batch.part(row, batch.examples);
      for (size_t input = 0; input < loop_.step_graph().inputs.size(); ++input) {
        const std::span<const std::byte> bytes = example.feeds[input].bytes;
        if (first_example_.size() == input) {
          first_example_.emplace_back(bytes.begin(), bytes.end());
        }
        own_.inputs_differ |= !std::ranges::equal(bytes, first_example_[input]);
      }
    }
  }

  measure::Evaluation of_all_workers(measure::Evaluation evaluation) const {
    training::Scores scores;
    bool inputs_differ = false;
    for (const WorkerScores& part : run_.job.gather(own_)) {
      scores.add(part.scores);
      inputs_differ |= part.inputs_differ;
      evaluation.seconds = std::max(evaluation.seconds, part.seconds);
    }
    evaluation.examples = scores.examples;
    evaluation.metrics = scores.means(loop_.step_graph().scorer.metrics);
    // A score of 0 misleads nobody, and a few examples may well miss all the ReLUs of a tiny network.
    const bool has_scored = std::ranges::any_of(scores.sums, [](double sum) { return sum != 0; });
    evaluation.ignores_inputs = scores.all_outputs_equal() && inputs_differ && has_scored;
    return evaluation;
  }

  void warn_of_equal_outputs(int64_t global_step) {
    if (run_.health.mark_dead()) {
      run_.warn(
          {.code = "constant_logits",
           .message = formatted(
               "every class has the same logit whatever the image, at global step {}: the network is dead, "
               "and its accuracy is only the share of one class. Try another "
               "--tf_random_seed, a lower --init_learning_rate or other weights.",
               global_step)});
    }
  }

  Run& run_;
  StepLoop& loop_;
  bool is_main_;  // the run does nothing else
  WorkerScores own_;
  std::vector<std::vector<std::byte>> first_example_;  // by input
  int64_t steps_ = 0;
  int64_t passes_ = 0;
  int64_t unshown_examples_ = 0;  // since the last step line
  double unshown_seconds_ = 0;
};

}  // namespace

void evaluate(Run& run, int64_t global_step, const Stopwatch& since_first_step) {
  Evaluator(run).run(global_step, since_first_step);
}

}  // namespace cnnbench::run
