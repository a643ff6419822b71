#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace cnnbench::graph {

// The learning rate of the step that follows `global_step` earlier ones.
using RateSchedule = std::function<double(int64_t global_step)>;

RateSchedule constant_rate(double rate);

struct RateChange {
  int64_t first_step = 0;  // the first one to use `rate`
  double rate = 0;
};

// `changes` are in order of their steps.
RateSchedule piecewise_rate(double initial_rate, std::vector<RateChange> changes);

// max(initial_rate * factor^(global_step div period), minimum), for period >= 1.
RateSchedule staircase_rate(double initial_rate, double factor, int64_t period, double minimum);

// Rises from 0 towards `peak` for `steps` steps, then follows `after`, whose boundaries stay in place.
RateSchedule with_linear_ramp(RateSchedule after, double peak, int64_t steps);

}  // namespace cnnbench::graph
