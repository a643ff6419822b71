#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "report/result_json.h"
#include "report/run_log.h"
#include "report/summary.h"

namespace cnnbench::report {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

measure::Result sample_result() {
  return {.setup = {.batch_size = 32, .global_batch_size = 32},
          .engine = {.description = "cpu (some kernels)", .threads = 2},
          .self_check = training::SelfCheck{.worst_error = 2e-6, .tolerance = 1e-3},
          .flops_per_step = 7.5e11,
          .timings = {.step_seconds = {2.5, 2.25, 1},
                      .losses = {7.5, kNan, kInfinity},
                      .input_wait_seconds = 0.3,
                      .seconds = 6},
          .peak_memory_bytes = int64_t{3} << 29};
}

TEST(StepLine, HasTheColumnsOfTheHeading) {
  const measure::TimedStep step{.number = 20,
                                .result = {.loss = 7.7171, .scores = {.examples = 8, .sums = {1, 6}}}};
  const measure::Speed speed{.mean = 314.66, .standard_error = 0.04, .jitter = 12.35001};
  StepColumns columns{.loss_name = "base_loss"};
  EXPECT_EQ(format_step_heading(columns), "Step\tImg/sec\tbase_loss");
  EXPECT_EQ(format_step_line(columns, step, speed), "20\timages/sec: 314.7 +/- 0.0 (jitter = 12.4)\t7.717");
  columns.metrics = training::Classification({}, 0).scorer().metrics;
  EXPECT_EQ(format_step_heading(columns), "Step\tImg/sec\tbase_loss\ttop_1_accuracy\ttop_5_accuracy");
  EXPECT_THAT(format_step_line(columns, step, speed), EndsWith("\t7.717\t0.125\t0.750"));
}

TEST(StepLine, SpellsNonFiniteLossesAsPythonDoes) {
  EXPECT_THAT(format_step_line({}, {.result = {.loss = -kNan}}, {}), EndsWith("\tnan"));
  EXPECT_THAT(format_step_line({}, {.result = {.loss = kInfinity}}, {}), EndsWith("\tinf"));
}

TEST(Summary, GivesTheFiguresThatExplainTheTotal) {
  EXPECT_EQ(format_summary(sample_result()),
            "Engine:      cpu (some kernels), 2 threads\n"
            "Self-check:  passed (worst relative error 2.0e-06, tolerance 1.0e-03)\n"
            "Compute:     375.0 GFLOP/s (counted as direct convolution)\n"
            "Peak memory: 1.50 GiB\n"
            "Input wait:  0.300 s (5.0% of the timed steps)");
}

TEST(Total, StandsBetweenRules) {
  const std::string rule(64, '-');
  EXPECT_EQ(format_total(sample_result()), rule + "\ntotal images/sec: 16.00\n" + rule);
}

TEST(ResultJson, HoldsOnlyWhatJsonAllows) {
  measure::Result result = sample_result();
  result.setup.arguments = {"--data_dir=caf\xE9/\"x\""};
  std::string json = format_result_json(result);
  std::erase_if(json, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_THAT(json, HasSubstr(R"("steps":{"seconds":[2.5,2.25,1.0],"loss":[7.5,null,null]})"));
  EXPECT_THAT(json, HasSubstr("\"--data_dir=caf\uFFFD/\\\"x\\\"\""));
}

}  // namespace
}  // namespace cnnbench::report
