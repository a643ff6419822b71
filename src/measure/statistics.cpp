#include "measure/statistics.h"

#include <cmath>

namespace cnnbench {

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

}  // namespace cnnbench
