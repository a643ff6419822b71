#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

inline constexpr const char* kSuiteManifestFile = "suite.json";
// Holds a folder for each run of a suite, unless --output_dir is given.
inline constexpr const char* kDefaultResultsFolder = "cnnbench-results";

struct ExpectedCase {
  std::string name;
  std::filesystem::path folder;  // within the suite's
  int64_t trials = 1;            // 0 if a filter left it out
};

// From the text of suite.json. Empty if the suite ran to its end. Throws as parse_modest_json() does.
std::optional<std::vector<ExpectedCase>> cases_of_unfinished_suite(std::string_view manifest);

}  // namespace cnnbench
