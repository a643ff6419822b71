#include "measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cnnbench::measure {

void RunningMean::add(double value) {
  const double surprise = value - mean_;
  count_ += 1;
  mean_ += surprise / count_;
  squared_deviations_ += surprise * (value - mean_);
}

double RunningMean::standard_error() const {
  return count_ > 0 ? std::sqrt(squared_deviations_) / count_ : 0;
}

SpeedStatistics::SpeedStatistics(int64_t examples_per_step, double smoothing)
    : examples_per_step_(static_cast<double>(examples_per_step)), retention_(1 - smoothing) {}

void SpeedStatistics::add(double step_seconds) {
  weighted_seconds_ = retention_ * weighted_seconds_ + step_seconds;
  total_weight_ = retention_ * total_weight_ + 1;

  const double speed = examples_per_step_ / step_seconds;
  mean_speed_.add(speed);
  speeds_.add(speed);
}

Speed SpeedStatistics::speed() const {
  return {.mean = examples_per_step_ * total_weight_ / weighted_seconds_,
          .standard_error = mean_speed_.standard_error(),
          .jitter = kNormalDeviationsPerMedianDeviation * speeds_.median_absolute_deviation()};
}

namespace {

double mean_time(std::span<const double> seconds) {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(seconds.size());
}

std::vector<double> consecutive_means(std::span<const double> seconds, size_t groups) {
  std::vector<double> means;
  means.reserve(groups);
  for (size_t group = 0; group < groups; ++group) {
    const size_t begin = group * seconds.size() / groups;
    means.push_back(mean_time(seconds.subspan(begin, (group + 1) * seconds.size() / groups - begin)));
  }
  return means;
}

}  // namespace

std::optional<double> relative_half_width(std::span<const double> step_seconds) {
  constexpr double kStudentQuantile = 2.2622;  // for that confidence, with 9 degrees of freedom
  static_assert(kIntervalGroups == 10);
  constexpr double kMostCorrelation = 0.8;
  if (std::ssize(step_seconds) < 2 * kIntervalGroups) {
    return std::nullopt;
  }
  const std::vector<double> means = consecutive_means(step_seconds, kIntervalGroups);
  const double mean = mean_time(means);
  double squares = 0;
  double neighbour_products = 0;
  for (size_t i = 0; i < means.size(); ++i) {
    squares += (means[i] - mean) * (means[i] - mean);
    neighbour_products += i > 0 ? (means[i] - mean) * (means[i - 1] - mean) : 0;
  }
  if (squares == 0) {
    return 0;
  }
  // The estimate from n values is too low by about 1 / n.
  const double correlation =
      std::clamp(neighbour_products / squares + 1.0 / kIntervalGroups, 0.0, kMostCorrelation);
  const double variance = squares / (kIntervalGroups - 1) * (1 + correlation) / (1 - correlation);
  return kStudentQuantile * std::sqrt(variance / kIntervalGroups) / mean;
}

void IntervalRule::add(double step_seconds) {
  constexpr double kLeastSeconds = 1;  // a shorter run may fall between two disturbances
  if (is_met()) {
    return;
  }
  steps_.push_back(step_seconds);
  seconds_ += step_seconds;
  if (steps_.size() >= next_look_ && seconds_ >= kLeastSeconds) {
    narrow_looks_ = *relative_half_width(steps_) <= wanted_ ? narrow_looks_ + 1 : 0;
    next_look_ = steps_.size() + steps_.size() / 3;
  }
}

std::vector<double> window_speeds(std::span<const double> step_seconds, int64_t examples_per_step) {
  std::vector<double> speeds = consecutive_means(step_seconds, std::min<size_t>(10, step_seconds.size()));
  for (double& speed : speeds) {
    speed = static_cast<double>(examples_per_step) / speed;
  }
  return speeds;
}

std::optional<double> drift_of(std::span<const double> speeds) {
  return speeds.size() < 2 ? std::nullopt : std::optional(speeds.back() / speeds.front() - 1);
}

}  // namespace cnnbench::measure
