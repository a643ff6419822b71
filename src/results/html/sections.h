#pragma once

#include <vector>

#include "results/export/survey.h"
#include "results/html/parts.h"

namespace cnnbench {

// A case, and in a comparison the runs that it is held against.
struct ShownCase {
  std::string name;
  Trials trials;
  Trials baseline;
};

// run_sections.cpp: what happened inside runs
PageSection steps_section(const std::vector<ShownCase>& cases);
PageSection limits_section(std::vector<ShownCase> cases);
PageSection setup_section(const std::vector<ShownCase>& cases);

// overview_sections.cpp: how runs stand to each other
PageSection speed_section(const Survey& survey);
PageSection comparison_section(const Comparison& comparison);
PageSection scaling_section(const StoredResults& results);
PageSection outlier_section(const std::vector<Fleet>& fleets, const Margins& margins);
PageSection history_section(const std::vector<History>& histories);

}  // namespace cnnbench
