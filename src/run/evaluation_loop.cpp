#include "run/evaluation_loop.h"

#include <algorithm>
#include <limits>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "base/format.h"
#include "report/run_log.h"
#include "run/cluster_summary.h"
#include "run/interruption.h"
#include "run/shared_weights.h"

namespace cnnbench {
namespace {

class EvaluationLoop {
 public:
  EvaluationLoop(Run& run, int64_t global_step)
      : run_(run),
        stage_(*run.workload.evaluation()),
        is_main_(&stage_ == &run.workload.main()),
        evaluation_{.global_step = global_step} {}

  void run(const Stopwatch& since_first_step) {
    run_.watchers.tell(&Watcher::evaluation_starts);
    if (!is_main_) {
      share_statistics(run_);
    }
    stage_.restart_clocks();
    if (!stage_.input) {
      stage_.input = stage_.choice.open(stage_.shape);
    }
    Timings timings = time_steps(
        std::numeric_limits<int64_t>::max() - 1, *stage_.input,
        [&](const NextBatch& next) { return step(next); }, [&](const TimedStep& step) { count(step); },
        [&] { return !goes_on(); });
    timings.seconds -= paused_seconds_;
    // So the next evaluation sees the same images, and no decoding for it slows the training down.
    stage_.input.reset();
    evaluation_.seconds = timings.seconds;
    evaluation_.elapsed_seconds = since_first_step.seconds();
    add_other_workers();

    const bool complete = !run_.job.any(!is_complete());
    run_.result.partial = !complete;
    if (is_main_) {
      run_.result.timings = std::move(timings);
      run_.result.cluster = gather_cluster_facts(run_, 0);
    }
    if (complete || (is_main_ && evaluation_.examples > 0)) {
      if (evaluation_.ignores_images) {
        warn_of_equal_logits();
      }
      run_.result.evaluations.push_back(evaluation_);
      run_.console.print(format_accuracy(evaluation_));
    }
    if (complete) {
      run_.watchers.tell(&Watcher::evaluation_ends, evaluation_);
    }
  }

 private:
  // Each has scored its own part of the images.
  void add_other_workers() {
    const std::string own =
        formatted("{} {} {} {} {} {} {}", evaluation_.examples, scores_.top_1_hits, scores_.top_5_hits,
                  scores_.lowest_hash, scores_.highest_hash, evaluation_.seconds, images_differ_ ? 1 : 0);
    Evaluation& all = evaluation_;
    all = {.global_step = all.global_step, .elapsed_seconds = all.elapsed_seconds};
    LogitScores scores;
    bool images_differ = false;
    for (const std::string& text : run_.job.gather(own)) {
      Evaluation part;
      LogitScores its;
      bool its_images_differ = false;
      std::istringstream(text) >> part.examples >> its.top_1_hits >> its.top_5_hits >> its.lowest_hash >>
          its.highest_hash >> part.seconds >> its_images_differ;
      images_differ |= its_images_differ;
      all.examples += part.examples;
      all.seconds = std::max(all.seconds, part.seconds);
      scores.add(its);
    }
    all.top_1_hits = scores.top_1_hits;
    all.top_5_hits = scores.top_5_hits;
    // Without a hit it passes for nothing, and a few images may well miss all the ReLUs of a tiny network.
    all.ignores_images = scores.all_rows_equal() && images_differ && all.top_5_hits > 0;
  }

  // One image that is repeated gets the same logits from any network.
  void compare_images(const Batch& batch) {
    const int64_t rows = std::ssize(batch.labels);
    for (int64_t row = 0; row < rows - batch.padding && !images_differ_; ++row) {
      const std::span<const float> image = batch.part(row, rows).images;
      if (first_image_.empty()) {
        first_image_.assign(image.begin(), image.end());
      }
      images_differ_ = !std::ranges::equal(image, first_image_);
    }
  }

  void warn_of_equal_logits() {
    if (run_.health.mark_dead()) {
      run_.warn(
          {.code = "constant_logits",
           .message = formatted(
               "every class has the same logit whatever the image, at global step {}: the network is dead, "
               "and its accuracy is only the share of one class. Try another "
               "--tf_random_seed, a lower --init_learning_rate or other weights.",
               evaluation_.global_step)});
    }
  }

  bool is_complete() const {
    const EvaluationLength& length = run_.config.evaluation.length;
    return (length.steps > 0 && steps_ == length.steps) || (length.passes > 0 && passes_ == length.passes);
  }

  bool goes_on() {
    if (is_complete() || Interruption::requested()) {
      return false;
    }
    if (is_main_) {
      const Stopwatch pause;
      run_.watchers.tell(&Watcher::before_step, steps_ + 1);
      paused_seconds_ += pause.seconds();
    }
    return true;
  }

  StepResult step(const NextBatch& next) {
    ++steps_;
    if (is_main_) {
      run_.watchers.tell(&Watcher::step_starts, steps_);
    }
    return stage_.run_step([&] {
      const Batch batch = next();
      compare_images(batch);
      passes_ += batch.ends_pass ? 1 : 0;
      return batch;
    });
  }

  void count(const TimedStep& step) {
    evaluation_.examples += step.result.examples;
    scores_.add(step.result.scores);
    unshown_examples_ += step.result.examples;
    unshown_seconds_ += step.seconds;
    if (step.number % run_.config.display.every == 0) {
      const auto examples = static_cast<double>(std::exchange(unshown_examples_, 0));
      run_.console.print(format_evaluation_step(step.number, examples / std::exchange(unshown_seconds_, 0)));
    }
    run_.check_health(step, "evaluation");
    if (is_main_) {
      run_.watchers.tell(&Watcher::step_ends, step, std::nullopt);
    }
  }

  Run& run_;
  Stage& stage_;
  bool is_main_;  // the run does nothing else
  Evaluation evaluation_;
  LogitScores scores_;  // of this worker
  std::vector<float> first_image_;
  bool images_differ_ = false;
  int64_t steps_ = 0;
  int64_t passes_ = 0;
  int64_t unshown_examples_ = 0;  // since the last step line
  double unshown_seconds_ = 0;
  double paused_seconds_ = 0;
};

}  // namespace

void evaluate(Run& run, int64_t global_step, const Stopwatch& since_first_step) {
  EvaluationLoop(run, global_step).run(since_first_step);
}

}  // namespace cnnbench
