#include "run/engine_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace cnnbench {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

TEST(EngineCheck, AddsTheLibrarysKernelsOnlyWhereMeasurementMayPickThem) {
  const std::vector<EngineConfig> engines =
      engines_to_check({.disabled_passes = {"in_place"}, .tuning_folder = "kernels"});
  ASSERT_THAT(engines, SizeIs(2));
  EXPECT_THAT(engines[0].disabled_passes, ElementsAre("in_place"));
  EXPECT_THAT(engines[1].disabled_passes, ElementsAre("gemm", "in_place", "winograd"));
  EXPECT_THAT(engines[1].disabled_passes, testing::IsSubsetOf(kCpuEngine.passes));
  EXPECT_TRUE(engines[0].tuning_folder.empty() && engines[1].tuning_folder.empty());

  EXPECT_THAT(engines_to_check({}), SizeIs(1));
  EXPECT_THAT(engines_to_check({.disabled_passes = {"gemm", "winograd"}, .tuning_folder = "k"}), SizeIs(1));
  EXPECT_THAT(engines_to_check({.record = &kReferenceEngine}), IsEmpty());
}

TEST(EngineCheck, CoversBothLibrariesOfAGpuAndPlainFp32) {
  const std::vector<EngineConfig> engines =
      engines_to_check({.record = &kCudaEngine, .precision = Precision::kFp16, .tuning_folder = "k"});
  ASSERT_THAT(engines, SizeIs(3));
  EXPECT_THAT(engines[1].disabled_passes, ElementsAre("gemm", "own0"));
  EXPECT_EQ(engines[1].precision, Precision::kFp16);
  EXPECT_TRUE(engines[2].precision == Precision::kFp32 && !engines[2].gpu_options.tf32);
}

TEST(EngineCheck, ReportsTheWorseErrorWithRoomToSpare) {
  ThreadPool pool(2);
  const auto error = [&](const EngineConfig& config) {
    return check_engine(config, pool).value().worst_error;
  };
  const SelfCheck both = check_engine({.tuning_folder = "kernels"}, pool).value();
  EXPECT_EQ(both.worst_error, std::max(error({}), error({.disabled_passes = {"gemm", "winograd"}})));
  EXPECT_LT(both.worst_error, both.tolerance / 10);
  EXPECT_FALSE(check_engine({.record = &kReferenceEngine}, pool));
}

}  // namespace
}  // namespace cnnbench
