#include "results/analysis/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>

#include "base/mapped.h"
#include "base/statistics.h"

namespace cnnbench::results {
namespace {

// I_x(a, b) by its hypergeometric series (DLMF 8.17.8). Terms are positive, and fall quickly below the mean.
double regularized_beta(double x, double a, double b) {
  if (x <= 0) {
    return 0;
  }
  if (x > (a + 1) / (a + b + 2)) {
    return 1 - regularized_beta(1 - x, b, a);
  }
  double sum = 1;
  double term = 1;
  for (int n = 0; term > 1e-13 * sum; ++n) {
    term *= x * (a + b + n) / (a + 1 + n);
    sum += term;
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return sum * std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / a;
}

// With this many degrees of freedom, the t distribution is as good as normal. More only slow its series down.
constexpr double kKnownVarianceFreedom = 1000;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double squared_deviations(std::span<const double> values) {
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) {
    sum += (value - mean) * (value - mean);
  }
  return sum;
}

// Of the logarithm of a run's speed, as far as its own steps show it. Neighbouring steps are alike, so it
// goes by the means of a few long blocks of steps.
double variance_within(const StoredResult& run) {
  const std::span<const double> steps = run.step_seconds;
  const size_t blocks = std::min<size_t>(5, steps.size());
  if (blocks < 2 || !run.step_numbers.empty() || !(mean_of(steps) > 0)) {
    return 0;
  }
  std::vector<double> means;
  for (size_t i = 0; i < blocks; ++i) {
    const size_t first = i * steps.size() / blocks;
    means.push_back(mean_of(steps.subspan(first, (i + 1) * steps.size() / blocks - first)) / mean_of(steps));
  }
  return squared_deviations(means) / static_cast<double>(blocks * (blocks - 1));
}

// Orders runs so that copies of one are equivalent.
bool precedes_as_run(const StoredResult* one, const StoredResult* other) {
  static const std::string anywhere;
  const auto identity = [](const StoredResult& run) {
    // Without step times, equal speeds may be chance.
    return std::tie(run.images_per_second, run.step_seconds, run.step_seconds.empty() ? run.source : anywhere,
                    run.host, run.trial.number, run.configuration, run.hardware);
  };
  return identity(*one) < identity(*other);
}

}  // namespace

double student_tails(double t, double freedom) {
  return regularized_beta(freedom / (freedom + t * t), freedom / 2, 0.5);
}

double student_critical(double tails, double freedom) {
  double low = 1e-3;
  double high = 1e9;
  while (high > low * (1 + 1e-7)) {
    const double middle = std::sqrt(low * high);
    (student_tails(middle, freedom) > tails ? low : high) = middle;
  }
  return high;
}

Interval Estimate::interval() const {
  const double reach =
      student_critical(kFalseAlarmRate, std::min(freedom, kKnownVarianceFreedom)) * std::sqrt(variance);
  return {.value = std::exp(centre), .low = std::exp(centre - reach), .high = std::exp(centre + reach)};
}

double Estimate::p_value() const {
  return centre == 0 ? 1
                     : student_tails(centre / std::sqrt(variance), std::min(freedom, kKnownVarianceFreedom));
}

double robust_deviation(std::vector<double> values, double centre) {
  for (double& value : values) {
    value = std::abs(value - centre);
  }
  return 1.4826 * median(std::move(values));
}

std::vector<double> log_speeds(const Trials& trials) {
  return mapped(trials, [](const StoredResult* trial) { return std::log(trial->images_per_second); });
}

// Yuen's method: the variance comes from the sample with its trimmed values pulled in to the nearest kept.
Estimate estimate_of(std::vector<double> logarithms) {
  std::ranges::sort(logarithms);
  // Trimming five values would leave too few to say anything.
  const size_t trimmed = logarithms.size() > 5 ? logarithms.size() / 5 : 0;
  const std::span<const double> kept =
      std::span(logarithms).subspan(trimmed, logarithms.size() - 2 * trimmed);
  std::fill_n(logarithms.begin(), trimmed, kept.front());
  std::fill_n(logarithms.rbegin(), trimmed, kept.back());
  const auto count = static_cast<double>(kept.size());
  return {.centre = mean_of(kept),
          .variance = squared_deviations(logarithms) / (count * (count - 1)),
          .freedom = count - 1};
}

// The degrees of freedom follow the Welch-Satterthwaite equation.
Estimate difference_of(const Estimate& after, const Estimate& before) {
  const double variance = after.variance + before.variance;
  const double doubt =
      after.variance * after.variance / after.freedom + before.variance * before.variance / before.freedom;
  return {.centre = after.centre - before.centre,
          .variance = variance,
          .freedom = doubt > 0 ? variance * variance / doubt : after.freedom + before.freedom};
}

Estimate estimate_speed(const Trials& trials, double run_noise) {
  if (trials.size() > 1) {
    Estimate speed = estimate_of(log_speeds(trials));
    speed.variance *= 1 + kSharedVariance * static_cast<double>(trials.size() - 1);
    return speed;
  }
  return {.centre = std::log(trials.front()->images_per_second),
          .variance = run_noise * run_noise + variance_within(*trials.front()),
          .freedom = kKnownVarianceFreedom};
}

Interval typical_speed(const Trials& trials) {
  const Trials runs = distinct_runs(usable_trials(trials));
  if (runs.size() < 2) {
    return {.value = runs.empty() ? kNoFigure : runs.front()->images_per_second};
  }
  return estimate_speed(runs, 0).interval();
}

Trials distinct_runs(const Trials& trials) {
  constexpr double kClockError = 1e-3;
  std::set<const StoredResult*, decltype(&precedes_as_run)> seen(precedes_as_run);
  std::map<Facts, std::set<double>> job_speeds;
  const auto is_new = [&](const StoredResult& run) {
    const bool is_copy = !seen.insert(&run).second;
    if (is_copy || !run.imported || !run.configuration.contains("workers")) {
      return !is_copy;
    }
    // Every worker of a job logs the speed of the whole job, as its own clock saw it.
    std::set<double>& speeds = job_speeds[run.configuration];
    const auto near = speeds.upper_bound(run.images_per_second * (1 - kClockError));
    if (run.may_be_one_worker && near != speeds.end() && *near < run.images_per_second * (1 + kClockError)) {
      return false;
    }
    speeds.insert(run.images_per_second);
    return true;
  };
  Trials distinct;
  for (const StoredResult* trial : trials) {
    if (is_new(*trial)) {
      distinct.push_back(trial);
    }
  }
  return distinct;
}

}  // namespace cnnbench::results
