#pragma once

#include <string>

#include "results/analysis/comparison.h"
#include "results/stored/stored_result.h"

namespace cnnbench {

// Whole files. Users' text stays text in each: never a formula, markup or a broken row.

// The margins are those by which nodes are judged.
std::string results_csv(const StoredResults& results, const Margins& margins = {});  // a row for each run
std::string results_markdown(const StoredResults& results,
                             const Margins& margins = {});                             // a row for each case
std::string results_junit(const StoredResults& results, const Margins& margins = {});  // a test for each case

// A row or a test for each case.
std::string comparison_csv(const Comparison& comparison);
std::string comparison_markdown(const Comparison& comparison);
std::string comparison_junit(const Comparison& comparison);

}  // namespace cnnbench
