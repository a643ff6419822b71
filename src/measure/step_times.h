#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/statistics.h"

// What follows from the times of a run's steps, in seconds and in their order.

namespace cnnbench {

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

}  // namespace cnnbench
