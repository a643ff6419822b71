#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/console.h"
#include "suite/case_identity.h"
#include "suite/suite_folder.h"
#include "suite/trial.h"

namespace cnnbench {

struct PlannedCase {
  TrialPlan plan;  // of each of its trials
  int64_t trials = 1;
  CaseInputs inputs;
};

struct SuiteJob {
  std::string name;
  std::vector<PlannedCase> cases;           // to be run
  std::vector<std::string> all_case_names;  // with those that a filter left out
  std::filesystem::path folder;
  Reuse reuse = Reuse::kIfUnfinished;
};

// Runs the first trial of every case, then the second, so that a slow spell of the machine does not fall on
// one case. Returns each case's trials. Throws a RunError if a signal interrupts it.
std::vector<StoredResults> run_suite(const SuiteJob& job, const Console& console);

}  // namespace cnnbench
