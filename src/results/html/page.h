#pragma once

#include <string>
#include <vector>

#include "results/analysis/comparison.h"

namespace cnnbench {

struct PageTitle {
  std::string heading;               // empty: one that fits the page
  std::vector<std::string> sources;  // the paths that were read
};

// Each is one file that loads nothing and runs no script. A section that the results cannot fill is left out.
std::string results_html(const StoredResults& results, const Margins& margins, const PageTitle& title);
std::string comparison_html(const Comparison& comparison, const PageTitle& title);

}  // namespace cnnbench
