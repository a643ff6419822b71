#include "measure/statistics.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "base/random.h"

namespace cnnbench::measure {
namespace {

// Step times about 0.05 s, each of which keeps `memory` of the last one's deviation.
struct WanderingSteps {
  Random random;
  double memory = 0;
  double deviation = 0;

  double next() {
    deviation = memory * deviation + std::sqrt(1 - memory * memory) * random.uniform(-0.2F, 0.2F);
    return 0.05 * (1 + deviation);
  }
};

TEST(IntervalRule, StopsWithinWhatItPromisesThoughStepsDependOnOneAnother) {
  constexpr int kRuns = 200;
  for (const double memory : {0.0, 0.9}) {
    int misses = 0;
    for (int run = 0; run < kRuns; ++run) {
      WanderingSteps steps{.random = Random(7).fork(run), .memory = memory};
      IntervalRule rule(0.03);
      double sum = 0;
      int count = 0;
      for (; !rule.is_met(); ++count) {
        ASSERT_LT(count, 20'000);
        const double seconds = steps.next();
        rule.add(seconds);
        sum += seconds;
      }
      misses += std::abs(sum / count / 0.05 - 1) > 0.03 ? 1 : 0;
    }
    EXPECT_LE(misses, kRuns / 20) << memory;
  }
}

TEST(StepTimes, DriftIsReportedAndWidensTheInterval) {
  std::vector<double> seconds(100);
  std::iota(seconds.begin(), seconds.end(), 200.5);
  EXPECT_DOUBLE_EQ(*drift_of(window_speeds(seconds, 8)), 205.0 / 295 - 1);
  EXPECT_GT(*relative_half_width(seconds), 0.18);  // either end's distance from the mean
  EXPECT_FALSE(relative_half_width(std::span(seconds).first(19)));
  EXPECT_FALSE(drift_of(window_speeds({}, 8)));
}

}  // namespace
}  // namespace cnnbench::measure
