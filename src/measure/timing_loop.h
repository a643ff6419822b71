#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "input/batch.h"
#include "training/trainer.h"

namespace cnnbench {

struct TimedStep {
  int64_t number = 0;  // from 1
  double seconds = 0;  // the wait for its input included
  StepResult result;
};

struct Timings {
  std::vector<double> step_seconds;
  std::vector<float> losses;
  int64_t padding = 0;            // rows that only filled a batch up
  double input_wait_seconds = 0;  // the part of step_seconds spent waiting for batches
  double seconds = 0;             // of the whole loop, what happens between the steps included
};

// Runs `count` steps, and calls `observe` after each. Asks `stop` before each whether to end early.
Timings time_steps(int64_t count, BatchSource& input, const std::function<StepResult(const NextBatch&)>& step,
                   const std::function<void(const TimedStep&)>& observe,
                   const std::function<bool()>& stop = {});

}  // namespace cnnbench
