#include "graph/rate_schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cnnbench::graph {

RateSchedule constant_rate(double rate) {
  return [rate](int64_t /*global_step*/) { return rate; };
}

RateSchedule piecewise_rate(double initial_rate, std::vector<RateChange> changes) {
  return [initial_rate, changes = std::move(changes)](int64_t global_step) {
    double rate = initial_rate;
    for (const RateChange& change : changes) {
      if (global_step >= change.first_step) {
        rate = change.rate;
      }
    }
    return rate;
  };
}

RateSchedule staircase_rate(double initial_rate, double factor, int64_t period, double minimum) {
  return [=](int64_t global_step) {
    const int64_t decays = global_step / period;
    return std::max(initial_rate * std::pow(factor, static_cast<double>(decays)), minimum);
  };
}

RateSchedule with_linear_ramp(RateSchedule after, double peak, int64_t steps) {
  return [after = std::move(after), peak, steps](int64_t global_step) {
    return global_step < steps ? peak * static_cast<double>(global_step) / static_cast<double>(steps)
                               : after(global_step);
  };
}

}  // namespace cnnbench::graph
