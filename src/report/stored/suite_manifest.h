#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

struct ExpectedCase {
  std::string name;
  std::filesystem::path folder;  // within the suite's
};

// From the text of suite.json. Empty if the suite ran to its end. Throws as parse_modest_json() does.
std::optional<std::vector<ExpectedCase>> cases_of_unfinished_suite(std::string_view manifest);

}  // namespace cnnbench
