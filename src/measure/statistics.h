#pragma once

#include <cstdint>

#include "base/statistics.h"

namespace cnnbench {

// By Welford's method: a sum of squares would cancel when the values are nearly equal.
class RunningMean {
 public:
  void add(double value);
  double standard_error() const;  // 0 without a value

 private:
  double count_ = 0;
  double mean_ = 0;
  double squared_deviations_ = 0;
};

// The figures of a step line, in examples a second.
struct Speed {
  double mean = 0;            // examples over the mean step time, which is not the mean of the steps' speeds
  double standard_error = 0;  // of the steps' speeds
  double jitter = 0;          // their deviation, estimated from the median so that outliers do not count
};

class SpeedStatistics {
 public:
  // With `smoothing` a in [0, 1], Speed::mean weighs a step k steps back by (1 - a)^k.
  SpeedStatistics(int64_t examples_per_step, double smoothing);

  void add(double step_seconds);
  Speed speed() const;  // over all steps so far, of which there must be one

 private:
  double examples_per_step_;
  double retention_;
  double weighted_seconds_ = 0;
  double total_weight_ = 0;
  RunningMean mean_speed_;
  RunningMedian speeds_;
};

}  // namespace cnnbench
