#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/console.h"
#include "suite/suite_folder.h"
#include "suite/trial_loop.h"

namespace cnnbench {

// What a case's work depends on beyond its words.
struct CaseInputs {
  std::vector<std::string> facts;  // such as the digest of its network, and its GPUs
  // Files and folders that it reads, but for those that a case of the same suite writes.
  std::vector<std::filesystem::path> paths;
  std::vector<std::filesystem::path> checkpoint_folders;  // of which only the checkpoints count
};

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
  ResumeMode resume = ResumeMode::kIfUnfinished;
};

// Runs the trials that the folder lacks, and writes its reports. Returns a series for each of the job's
// cases. Throws a RunError if a signal interrupts it.
std::vector<TrialSeries> run_suite(const SuiteJob& job, const Console& console);

}  // namespace cnnbench
