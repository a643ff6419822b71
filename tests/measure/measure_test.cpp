#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "measure/health.h"
#include "measure/result.h"
#include "measure/statistics.h"
#include "measure/timings.h"

namespace cnnbench::measure {
namespace {

using testing::HasSubstr;

Speed speed_after(const std::vector<double>& step_seconds, double smoothing = 0) {
  SpeedStatistics statistics(/*examples_per_step=*/12, smoothing);
  for (const double seconds : step_seconds) {
    statistics.add(seconds);
  }
  return statistics.speed();
}

TEST(SpeedStatistics, OneStepHasNoSpread) {
  const Speed speed = speed_after({0.5});
  EXPECT_DOUBLE_EQ(speed.mean, 24);
  EXPECT_EQ(speed.standard_error, 0);
  EXPECT_EQ(speed.jitter, 0);
}

TEST(SpeedStatistics, MatchesWorkedValues) {
  // The speeds are 12, 6, 4 and 2. Their mean is 6, and their squared deviations add up to 56. Their median
  // is 5, from which they are 7, 1, 1 and 3 away.
  const Speed speed = speed_after({1, 2, 3, 6});
  EXPECT_DOUBLE_EQ(speed.mean, 12.0 / 3);
  EXPECT_DOUBLE_EQ(speed.standard_error, std::sqrt(56.0 / 4) / 2);
  EXPECT_DOUBLE_EQ(speed.jitter, 1.4826 * 2);
}

TEST(SpeedStatistics, SmoothingWeighsOnlyTheMean) {
  const Speed speed = speed_after({1, 2, 3, 6}, 0.5);
  EXPECT_DOUBLE_EQ(speed.mean, 12 / ((0.125 * 1 + 0.25 * 2 + 0.5 * 3 + 6) / 1.875));
  EXPECT_DOUBLE_EQ(speed.standard_error, speed_after({1, 2, 3, 6}).standard_error);
  EXPECT_DOUBLE_EQ(speed_after({1, 2, 3, 6}, 1).mean, 2);
}

double sorted_median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

TEST(RunningMedian, AgreesWithSortingAfterEveryValue) {
  for (const int64_t distinct_values : {1, 3, 1000000}) {
    Random random(distinct_values);
    RunningMedian running;
    std::vector<double> values;
    while (values.size() < 300) {
      running.add(values.emplace_back(random.below(distinct_values)));
      const double median = sorted_median(values);
      std::vector<double> deviations = values;
      for (double& deviation : deviations) {
        deviation = std::abs(deviation - median);
      }
      ASSERT_EQ(running.median(), median) << values.size();
      ASSERT_EQ(running.median_absolute_deviation(), sorted_median(deviations)) << values.size();
    }
  }
}

TEST(Result, RatesCountAllReplicasOverTheWholeLoop) {
  const Result result{.setup = {.batch_size = 8, .global_batch_size = 16},
                      .flops_per_step = 4e9,
                      .timings = {.step_seconds = {1, 1, 1}, .seconds = 4}};
  EXPECT_DOUBLE_EQ(result.images_per_second(), 12);
  EXPECT_DOUBLE_EQ(result.gigaflops_per_second(), 6);
}

TEST(HealthMonitor, WarnsOnceOfEachKind) {
  HealthMonitor monitor;
  EXPECT_FALSE(monitor.inspect({.loss = 7}, "warm-up", 1));
  EXPECT_TRUE(monitor.healthy());

  const training::StepResult dead{.loss = 7, .scores = {.examples = 1, .dead_examples = 1}};
  EXPECT_EQ(monitor.inspect(dead, "warm-up", 2).value().code, "constant_logits");
  EXPECT_FALSE(monitor.inspect(dead, "timed", 1));
  EXPECT_FALSE(monitor.healthy());

  const training::StepResult diverged{.loss = std::numeric_limits<float>::infinity()};
  const Warning warning = monitor.inspect(diverged, "timed", 2).value();
  EXPECT_EQ(warning.code, "non_finite_loss");
  EXPECT_THAT(warning.message, HasSubstr("at timed step 2"));
  EXPECT_FALSE(monitor.inspect({.scores = {.finite = false}}, "timed", 3));
}

TEST(HealthMonitor, NamesTheLogitsWhenThereIsNoLoss) {
  EXPECT_EQ(HealthMonitor().inspect({.scores = {.finite = false}}, "timed", 1).value().code,
            "non_finite_logits");
}

}  // namespace
}  // namespace cnnbench::measure
