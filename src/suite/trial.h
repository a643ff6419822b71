#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "suite/child_run.h"
#include "suite/thresholds.h"

namespace cnnbench::suite {

struct TrialPlan {
  results::StoredTrial trial;  // what it is called, and the bounds of its thresholds
  ChildRun run;
  std::optional<Baseline> baseline;
  int64_t largest_batch_up_to = 0;  // if not 0, the trial is the search for that batch
};

// A trial that has come to an end, good or bad.
struct TrialRecord {
  ChildOutcome outcome;
  results::StoredResult result;       // as its file reads back, with the trial's status and thresholds
  std::vector<std::string> warnings;  // for the console

  bool passed() const { return result.trial.status == "passed"; }
};

// Thrown when a signal stops a trial, which then leaves nothing.
struct TrialInterrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs and judges it, and leaves its log and its result in `folder`, which exists. A trial without a result
// gets a result file too, which says why.
TrialRecord run_trial(TrialPlan plan, const std::filesystem::path& folder);

std::string describe_status(std::string status);  // "out of memory"

// "14.20 images/sec", with what is wrong if anything is
std::string describe_trial(const results::StoredResult& result);

// The run's result file, or the least that stands in for one, with the key "trial".
std::string format_trial_json(const TrialPlan& judged, const TrialRecord& record);

// What PerfZero writes to perfzero_summary.json.
std::string format_perfzero_summary(const TrialPlan& plan, const TrialRecord& record);

}  // namespace cnnbench::suite
