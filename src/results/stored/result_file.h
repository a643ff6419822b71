#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// Result files, and a suite's manifest. The parsers return nothing for JSON of some other kind. They throw a
// RunError that gives the reason and the remedy; the caller adds the file's name.

std::optional<StoredResult> parse_result_file(std::string_view text, bool keep_diverged);

// A result file for a run that was read from a log. Parsing it gives the same facts and figures.
std::string format_imported_result(StoredResult result);

// Adds the keys of a result file's "trial" to `json`.
void write_trial(StoredTrial trial, nlohmann::ordered_json& json);

inline constexpr const char* kSuiteManifestFile = "suite.json";
// Holds a folder for each run of a suite, unless --output_dir is given.
inline constexpr const char* kDefaultResultsFolder = "cnnbench-results";
// Rises only if a file or a key in a suite's folder has to change its meaning.
inline constexpr int64_t kSuiteLayoutVersion = 1;

struct ExpectedCase {
  std::string name;
  std::string folder;  // within the suite's
  int64_t trials = 1;  // 0 if a filter left it out
};

struct SuiteManifest {
  int64_t layout_version = kSuiteLayoutVersion;
  std::string name;
  bool finished = true;
  std::vector<ExpectedCase> cases;
};

std::optional<SuiteManifest> parse_suite_manifest(std::string_view text);
std::string format_suite_manifest(SuiteManifest manifest);

}  // namespace cnnbench::results
