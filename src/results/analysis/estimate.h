#pragma once

#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// Enough to find a slowdown of 10% nine times in ten, under the noise that docs/comparing.md states.
inline constexpr int kDefaultTrials = 20;

// A machine drifts, so runs that follow each other are alike. This part of their variance is taken to be
// common to them all, and no number of runs averages it out.
inline constexpr double kSharedVariance = 0.05;

// How often a verdict may call equal things different.
inline constexpr double kFalseAlarmRate = 0.05;

// As fractions: 0.05 is 5%.
struct Margins {
  double tolerance = 0.05;  // the change in speed that does not matter
  double run_noise = 0.05;  // the deviation between equal runs, assumed where there is only one

  bool tolerates(double ratio) const { return ratio >= 1 - tolerance && ratio <= 1 + tolerance; }
};

// A value and its 95% confidence interval.
struct Interval {
  double value = kNoFigure;
  double low = kNoFigure;
  double high = kNoFigure;
};

// Student's t distribution, for any positive degrees of freedom.
double student_tails(double t, double freedom);         // the chance of a value further from 0 than t
double student_critical(double tails, double freedom);  // its inverse

// The logarithm of a speed or of a ratio, with its uncertainty.
struct Estimate {
  double centre = kNoFigure;
  double variance = 0;  // of the centre
  double freedom = 0;   // the degrees of freedom of that variance

  Interval interval() const;  // of the speed or ratio itself, not of its logarithm
  double p_value() const;     // two-sided, against a centre of 0
};

// A standard deviation that outliers do not inflate, from the median distance to `centre`.
double robust_deviation(std::vector<double> values, double centre);

std::vector<double> log_speeds(const Trials& trials);

// A trimmed mean of two or more independent values, so that one wild run in five does not count.
Estimate estimate_of(std::vector<double> logarithms);

// The two must be independent.
Estimate difference_of(const Estimate& after, const Estimate& before);

// Of one or more usable runs. Each run is one observation, however many steps it has.
Estimate estimate_speed(const Trials& trials, double run_noise);

// In images a second, of those that are usable. One run has no interval, and none has no value.
Interval typical_speed(const Trials& trials);

// Drops each run that is a copy of an earlier one, since it would narrow the interval falsely.
Trials distinct_runs(const Trials& trials);

}  // namespace cnnbench::results
