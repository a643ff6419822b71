#pragma once

#include <cstdint>
#include <vector>

namespace cnnbench {

// The median of a growing sample, and the spread about it. Adding costs about sqrt(n) moves and a query
// log(n)^2 comparisons, so that printing a line after each of millions of steps does not slow the run down.
class RunningMedian {
 public:
  void add(double value);

  // Both need at least one value. An even count takes the mean of the middle two.
  double median() const;
  double median_absolute_deviation() const;

 private:
  int64_t size() const;
  double value_at(int64_t rank) const;

  // Both sorted. New values go into the short one, which is merged into the long one now and then.
  std::vector<double> settled_;
  std::vector<double> recent_;
};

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
