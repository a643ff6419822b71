#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Medians and quantiles. Each needs at least one value.

namespace cnnbench::inline base {

// Turns a median absolute deviation into the standard deviation of a normal distribution.
inline constexpr double kNormalDeviationsPerMedianDeviation = 1.4826;

// An even count takes the mean of the middle two.
double median(std::vector<double> values);

// Interpolated between the two nearest values, as NumPy does. `share` is in [0, 1].
double quantile(std::vector<double> values, double share);
double quantile_of_sorted(std::span<const double> sorted, double share);

// The median of a growing sample, and the spread about it. Adding costs about sqrt(n) moves and a query
// log(n)^2 comparisons, so that printing a line after each of millions of steps does not slow the run down.
class RunningMedian {
 public:
  void add(double value);

  double median() const;
  double median_absolute_deviation() const;

 private:
  int64_t size() const;
  double value_at(int64_t rank) const;

  // Both sorted. New values go into the short one, which is merged into the long one now and then.
  std::vector<double> settled_;
  std::vector<double> recent_;
};

}  // namespace cnnbench::inline base
