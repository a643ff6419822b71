#include "flags/flag.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string_view>

#include "flags/configure.h"

namespace cnnbench {
namespace {

template <typename Declared, typename Value>
constexpr bool kCanSet =
    requires(FlagValues flags, const Declared& flag, Value value) { flags.set(flag, value); };

static_assert(kCanSet<BooleanFlag, bool> && !kCanSet<BooleanFlag, int> && !kCanSet<BooleanFlag, const char*>);
static_assert(kCanSet<IntegerFlag, int> && !kCanSet<IntegerFlag, const char*>);
static_assert(kCanSet<EnumFlag<Precision>, Precision> && !kCanSet<EnumFlag<Precision>, DataFormat>);

TEST(FlagTable, HasDistinctNamesAndValidDefaults) {
  std::set<std::string_view> names;
  for (const Flag* flag : all_flags()) {
    EXPECT_TRUE(names.insert(flag->name).second) << flag->name;
    EXPECT_NO_THROW(FlagValues().text(*flag)) << flag->name;
    EXPECT_NO_THROW(FlagValues().acts(*flag)) << flag->name;
  }
}

// An enum that another folder reorders would silently change what a choice means.
TEST(FlagTable, ReadsEachChoiceAsItsValue) {
  const auto value = [](const auto& flag, const char* text) {
    FlagValues flags;
    flags.parse(flag, text);
    return flags[flag];
  };
  for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kFp16}) {
    EXPECT_EQ(value(kPrecision, name_of(precision)), precision);
  }
  EXPECT_EQ(value(kDataFormat, "NHWC"), DataFormat::kNhwc);
  EXPECT_EQ(value(kDataFormat, "NCHW"), DataFormat::kNchw);
  EXPECT_EQ(value(kOptimizer, "sgd"), OptimizerKind::kSgd);
  EXPECT_EQ(value(kOptimizer, "momentum"), OptimizerKind::kMomentum);
  EXPECT_EQ(value(kOptimizer, "rmsprop"), OptimizerKind::kRmsProp);
  EXPECT_EQ(value(kOptimizer, "adam"), OptimizerKind::kAdam);
  EXPECT_EQ(value(kResizeMethod, "nearest"), ResizeMethod::kNearest);
  EXPECT_EQ(value(kResizeMethod, "bilinear"), ResizeMethod::kBilinear);
  EXPECT_EQ(value(kResizeMethod, "bicubic"), ResizeMethod::kBicubic);
  EXPECT_EQ(value(kResizeMethod, "area"), ResizeMethod::kArea);
  EXPECT_EQ(value(kResizeMethod, "round_robin"), ResizeMethod::kRoundRobin);
  EXPECT_EQ(value(kDevice, ""), DeviceKind::kUnset);
  EXPECT_EQ(value(kJobName, ""), JobName::kUnset);
}

TEST(FlagTable, KeepsEachGroupTogether) {
  std::map<int, const FlagGroup*> groups;
  for (const Flag* flag : all_flags()) {
    EXPECT_EQ(groups.emplace(flag->group->position, flag->group).first->second, flag->group) << flag->name;
  }
}

TEST(FlagTable, HasTheFlagThatEachFrameworkNames) {
  for (const EngineRecord* engine : engine_records()) {
    EXPECT_TRUE(!engine->framework || find_flag(engine->framework->library_flag) != nullptr) << engine->name;
  }
}

}  // namespace
}  // namespace cnnbench
