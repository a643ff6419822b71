#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text.h"
#include "models/file/model_file.h"

namespace cnnbench::models {
namespace {

// Semicolons stand for line breaks. The number of logits shows which tensors were joined.
std::string logits_or_mistake(const std::string& text) {
  try {
    return std::to_string(parse_model_file("net", split(text, ';'), {.image_side = 4}).classes);
  } catch (const UsageError& error) {
    return error.what();
  }
}

TEST(Marks, ReachFromOneBranchIntoAnother) {
  EXPECT_EQ(logits_or_mistake("concat; branch; dense 10; mark a; dense 1; branch; from a; end"), "11");
  EXPECT_EQ(
      logits_or_mistake("dense 1; mark a; dense 10; mark a; dense 100; concat; branch; branch; from a; end"),
      "110");
}

TEST(Marks, BelongToTheirBlock) {
  EXPECT_EQ(logits_or_mistake(
                "block b; dense 10; mark a; end; dense 1; mark a; b; concat; branch; branch; from a; end"),
            "11");
  EXPECT_THAT(logits_or_mistake("block b; from a; end; dense 2; mark a; b"),
              testing::StartsWith("net:2: from: nothing is marked 'a'"));
}

TEST(Marks, LeaveNoLayerUnused) {
  EXPECT_THAT(logits_or_mistake("mark a; dense 3; relu; from a; dense 2"),
              testing::StartsWith("net:3: nothing uses"));
}

TEST(Marks, YieldTheirWordsToABlockUnlessTheFileUsesThem) {
  EXPECT_EQ(logits_or_mistake("block mark n; dense n; end; mark 7"), "7");
  EXPECT_THAT(logits_or_mistake("mark a; block mark n; dense n; end"),
              testing::HasSubstr("has a meaning already"));
}

}  // namespace
}  // namespace cnnbench::models
