#include "formats/json_nesting.h"

#include <gmock/gmock.h>

#include <string>

#include "formats/input_file.h"

namespace cnnbench::formats {
namespace {

std::string nested_lists(int levels) { return std::string(levels, '[') + std::string(levels, ']'); }

TEST(JsonNesting, EndsAtTheBound) {
  EXPECT_EQ(require_shallow_json(nested_lists(kMostJsonLevels)).containers, kMostJsonLevels);
  EXPECT_THROW(require_shallow_json(nested_lists(kMostJsonLevels + 1)), FormatError);
  EXPECT_THROW(require_shallow_json(std::string(100, ']') + nested_lists(kMostJsonLevels + 1)), FormatError);
}

TEST(JsonNesting, TakesNoTextForStructure) {
  const JsonCounts counts =
      require_shallow_json(R"({"a\\": "\")" + std::string(100, '[') + R"(:,", "b": {"c": [1, 2]}})");
  EXPECT_EQ(counts.containers, 3);
  EXPECT_EQ(counts.most_keys, 2);
  EXPECT_EQ(counts.values, 2);
}

}  // namespace
}  // namespace cnnbench::formats
