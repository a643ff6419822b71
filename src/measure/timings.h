#pragma once

#include <cstdint>
#include <vector>

#include "training/task.h"

namespace cnnbench::measure {

struct TimedStep {
  int64_t number = 0;  // from 1
  double seconds = 0;  // the wait for its input included
  training::StepResult result;
};

struct Timings {
  std::vector<double> step_seconds;
  std::vector<float> losses;
  int64_t padding = 0;            // rows that only filled a batch up
  double input_wait_seconds = 0;  // the part of step_seconds spent waiting for batches
  double seconds = 0;             // of the whole loop, what happens between the steps included
};

// How one set of weights did on the validation data.
struct Evaluation {
  int64_t global_step = 0;
  int64_t examples = 0;                        // at least 1
  std::vector<training::NamedMetric> metrics;  // the task's
  double seconds = 0;
  // From this run's first step to the end of this evaluation, with all that happened in between.
  double elapsed_seconds = 0;
  bool ignores_inputs = false;  // all examples had the same output: the network is dead, whatever it scores

  double main_metric() const { return metrics.at(0).value; }  // to which a target accuracy applies
  double examples_per_second() const { return static_cast<double>(examples) / seconds; }
};

}  // namespace cnnbench::measure
