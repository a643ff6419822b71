#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/statistics.h"

namespace cnnbench::measure {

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

// What follows from the times of a run's steps, in seconds and in their order.

inline constexpr int64_t kIntervalGroups = 10;
inline constexpr double kIntervalConfidence = 0.95;

// Half the width of the mean's confidence interval, over the mean. Neighbouring steps resemble one another,
// so it comes from the means of consecutive groups, and is widened if those still do. Empty with under two
// steps to a group.
std::optional<double> relative_half_width(std::span<const double> step_seconds);

// Decides when that interval has become narrow enough.
class IntervalRule {
 public:
  explicit IntervalRule(double wanted_half_width) : wanted_(wanted_half_width) {}

  void add(double step_seconds);
  bool is_met() const { return narrow_looks_ >= 2; }  // one narrow look among many is often luck

 private:
  double wanted_;
  std::vector<double> steps_;
  double seconds_ = 0;
  size_t next_look_ = 3 * kIntervalGroups;
  int narrow_looks_ = 0;  // in a row
};

// The speed in each tenth of the steps, or of each step if there are fewer.
std::vector<double> window_speeds(std::span<const double> step_seconds, int64_t examples_per_step);

// The last over the first, minus 1. Empty with under two.
std::optional<double> drift_of(std::span<const double> speeds);

}  // namespace cnnbench::measure
