#include "suite/trial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "results/analysis/cases.h"
#include "results/stored/reader.h"
#include "run/interruption.h"
#include "suite/largest_batch.h"
#include "suite/thresholds.h"
#include "suite/trial_json.h"

namespace cnnbench {
namespace {

std::string status_after(RunEnd end) {
  switch (end) {
    case RunEnd::kCrashed:
      return "crashed";
    case RunEnd::kOutOfMemory:
      return "out_of_memory";
    case RunEnd::kTimedOut:
      return "timed_out";
    default:
      return "failed";
  }
}

void search_batches(const TrialPlan& plan, TrialRecord& record) {
  const Stopwatch clock;
  LargestBatch largest = find_largest_batch(
      plan.largest_batch_up_to, [&](int64_t size) { return run_child(with_batch_size(plan.run, size)); });
  record.outcome = std::move(largest.outcome);
  record.outcome.wall_seconds = clock.seconds();
  record.largest_batch = largest.size;
  write_file(plan.run.folder / kLogFileName, record.outcome.log_tail);  // a later run has replaced it
}

// Returns what is amiss, if anything is.
std::vector<std::string> judge_sound_run(TrialPlan& plan, TrialRecord& record) {
  StoredResult& result = record.outcome.result;
  result.trial = plan.trial;
  const std::string_view metric = plan.largest_batch_up_to > 0 ? kLargestBatchMetric : kSpeedMetric;
  const auto [earlier, mismatch] = plan.baseline ? plan.baseline->match(result, metric) : BaselineMatch();
  if (!earlier.empty()) {
    plan.baseline->tighten(earlier, metric, plan.trial.thresholds);
    std::vector<std::string> differences;
    for (const Difference& difference : differences_between(earlier, {&result})) {
      if (difference.before != "unknown") {  // as most things are, of a log
        differences.push_back(describe(difference));
      }
    }
    if (!differences.empty()) {
      record.warnings.push_back("this run is unlike its baseline in " + join(differences, "; ") + ".");
    }
  }
  std::vector<std::string> misses = judge_thresholds(result, plan.trial.thresholds);
  if (!mismatch.empty()) {
    misses.push_back(mismatch);
  }
  return misses;
}

void judge_trial(TrialPlan& plan, TrialRecord& record) {
  StoredTrial& trial = plan.trial;
  const ChildOutcome& outcome = record.outcome;
  trial.wall_seconds = outcome.wall_seconds;
  if (outcome.finished() && outcome.result.sound()) {
    trial.reason = join(judge_sound_run(plan, record), " ");
    trial.status = trial.reason.empty() ? "passed" : "missed_threshold";
    return;
  }
  trial.thresholds.clear();
  trial.reason = outcome.finished() ? outcome.result.fault + "." : outcome.reason;
  trial.status = diverged_or_died(outcome.result) ? "not_finite" : status_after(outcome.end);
}

}  // namespace

TrialRecord run_trial(TrialPlan plan, const std::filesystem::path& folder) {
  plan.run.folder = folder;
  TrialRecord record;
  if (Interruption::requested()) {
    record.outcome.end = RunEnd::kInterrupted;
  } else if (plan.largest_batch_up_to > 0) {
    search_batches(plan, record);
  } else {
    record.outcome = run_child(plan.run);
  }
  if (record.outcome.end == RunEnd::kInterrupted) {
    throw TrialInterrupted(formatted("{} interrupted the runs.", Interruption::signal_name()));
  }
  judge_trial(plan, record);
  if (record.outcome.finished() && record.outcome.result_json.empty()) {  // its log is its result
    record.result = record.outcome.result;
    record.result.trial = plan.trial;
    return record;
  }
  write_file(folder / kResultFileName, format_trial_json(plan, record));
  record.result =
      read_results(folder / kResultFileName, {.keep_diverged = plan.run.keep_diverged}).results.front();
  return record;
}

std::string describe_status(std::string status) {
  std::ranges::replace(status, '_', ' ');
  return status == "not finite" ? "diverged or dead" : status;
}

std::string describe_trial(const StoredResult& result) {
  const std::string status = describe_status(result.trial.status);
  std::string speed = formatted("{:.2f} images/sec", result.images_per_second);
  if (status == "passed") {
    return speed;
  }
  return formatted("{}{}: {}", result.sound() ? speed + ", " : "", status, result.trial.reason);
}

}  // namespace cnnbench
