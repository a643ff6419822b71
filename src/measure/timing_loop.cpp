#include "measure/timing_loop.h"

#include "base/clock.h"

namespace cnnbench {

Timings time_steps(int64_t count, BatchSource& input, const std::function<StepResult(const NextBatch&)>& step,
                   const std::function<void(const TimedStep&)>& observe, const std::function<bool()>& stop) {
  Timings timings;  // nothing is reserved: people pass a huge count to mean "until I stop it"
  const NextBatch next = [&] {
    const Stopwatch wait;
    const Batch batch = input.next();
    timings.input_wait_seconds += wait.seconds();
    timings.padding += batch.padding;
    return batch;
  };
  const Stopwatch whole_loop;
  for (int64_t number = 1; number <= count && !(stop && stop()); ++number) {
    const Stopwatch this_step;
    const StepResult result = step(next);
    const double seconds = this_step.seconds();

    timings.step_seconds.push_back(seconds);
    timings.losses.push_back(result.loss);
    observe({.number = number, .seconds = seconds, .result = result});
  }
  timings.seconds = whole_loop.seconds();
  return timings;
}

}  // namespace cnnbench
