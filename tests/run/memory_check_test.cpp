#include "run/memory_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "base/error.h"

namespace cnnbench::run {
namespace {

using testing::HasSubstr;

// Needs 1000 bytes, and 100 more for each example.
class MemoryCheck : public testing::Test {
 protected:
  std::string refusal(int64_t batch_size, int64_t budget) {
    const auto bytes = [this](int64_t examples) {
      ++trials_;
      largest_trial_ = std::max(largest_trial_, examples);
      return 1000 + 100 * examples;
    };
    try {
      require_memory({.bytes = bytes, .least_bytes_per_example = 10, .least_bytes = 500}, batch_size,
                     {.bytes = budget, .limited_by = "the test"});
      return "";
    } catch (const RunError& error) {
      return error.what();
    }
  }

  int trials_ = 0;
  int64_t largest_trial_ = 0;
};

TEST_F(MemoryCheck, AsksOnceAboutABatchThatFits) {
  EXPECT_EQ(refusal(32, 4200), "");
  EXPECT_EQ(trials_, 1);
}

TEST(LargestBatch, IsFoundForADemandThatRisesInJumps) {
  for (const int64_t unit : {1, 7, 64, 1000}) {
    int trials = 0;
    const auto bytes = [&](int64_t examples) {
      ++trials;
      const int64_t units = (examples + unit - 1) / unit;
      return 5000 + units * units;
    };
    EXPECT_THAT(
        [&] { require_memory({.bytes = bytes}, 60000, {.bytes = 7600}); },
        testing::ThrowsMessage<RunError>(HasSubstr("--batch_size=" + std::to_string(50 * unit) + ".")));
    EXPECT_LT(trials, 40);
  }
}

TEST_F(MemoryCheck, GivesTheNeedTheBudgetAndTheRemedy) {
  EXPECT_EQ(refusal(32, 4199),
            "a batch of 32 needs 4.10 KiB (4200 bytes), but 4.10 KiB is available, limited by the test. The "
            "largest that fits is --batch_size=31.");
}

TEST_F(MemoryCheck, FindsTheLargestBatchForEveryBudget) {
  EXPECT_THAT(refusal(100, 1099), HasSubstr("Not even a batch of 1 fits"));
  EXPECT_THAT(refusal(1, 0), HasSubstr("Not even a batch of 1 fits"));
  for (int64_t largest = 1; largest < 100; ++largest) {
    EXPECT_THAT(refusal(100, 1050 + 100 * largest),
                HasSubstr("--batch_size=" + std::to_string(largest) + "."));
  }
}

TEST_F(MemoryCheck, PlansNothingWithoutRoomToPlanIn) {
  EXPECT_THAT(refusal(1, 499), HasSubstr("any run needs more than 500 bytes"));
  EXPECT_EQ(trials_, 0);
}

TEST_F(MemoryCheck, NeverPlansAnAbsurdBatch) {
  const std::string message = refusal(2000000000, 11000);
  EXPECT_THAT(message, HasSubstr("needs about 186.26 GiB (200000001000 bytes)"));
  EXPECT_THAT(message, HasSubstr("--batch_size=100."));
  EXPECT_LT(largest_trial_, 300);
  EXPECT_LT(trials_, 20);
}

}  // namespace
}  // namespace cnnbench::run
