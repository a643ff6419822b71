#include "suite/fastest_batch.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "results/analysis/estimate.h"
#include "suite/largest_batch.h"
#include "suite/trial_runner.h"

namespace cnnbench {
namespace {

int64_t largest_that_runs(const BatchSearch& search, const Console& console) {
  const Interruption interruption;
  const LargestBatch largest = find_largest_batch(search.limit, [&](int64_t size) {
    console.remark(formatted("Does a batch of {} fit?", size));
    ChildOutcome outcome = run_child(with_batch_size(search.probe, size));
    console.remark("    ", outcome.finished() ? "Yes." : "No: " + outcome.reason);
    return outcome;
  });
  if (largest.outcome.end == RunEnd::kRefused) {
    throw UsageError(largest.outcome.reason);
  }
  if (largest.size == 0 || Interruption::requested()) {
    throw RunError("the search for the largest batch failed: " + largest.outcome.reason);
  }
  return largest.size;
}

// Those that have a sound trial, the fastest first.
std::vector<int64_t> sizes_by_speed(const std::map<int64_t, StoredResults>& trials) {
  std::vector<int64_t> sizes;
  for (const auto& [size, results] : trials) {
    if (std::ranges::any_of(results, &StoredResult::sound)) {
      sizes.push_back(size);
    }
  }
  std::ranges::stable_sort(sizes, std::greater(),
                           [&](int64_t size) { return typical_speed(as_trials(trials.at(size))).value; });
  return sizes;
}

}  // namespace

BatchFindings search_batch_sizes(const BatchSearch& search, const Console& console) {
  constexpr size_t kFinalists = 3;
  BatchFindings findings{.largest = largest_that_runs(search, console)};
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size < findings.largest; size *= 2) {
    sizes.push_back(size);
  }
  sizes.push_back(findings.largest);

  const size_t repeats = std::min(sizes.size(), kFinalists) * (search.trials - 1);
  TrialRunner runner(search.folder, static_cast<int64_t>(sizes.size() + repeats), console);
  for (int64_t number = 1; number <= search.trials; ++number) {
    for (const int64_t size : sizes) {
      const TrialPlan plan{.trial = {.number = number}, .run = with_batch_size(search.timed, size)};
      findings.trials[size].push_back(
          runner
              .run(plan, formatted("batch {}, trial {}", size, number),
                   std::filesystem::path(formatted("batch-{}", size)) / trial_folder_name(number))
              .result);
    }
    if (number == 1) {
      sizes = sizes_by_speed(findings.trials);
      sizes.resize(std::min(sizes.size(), kFinalists));
    }
  }
  runner.warn_of_disturbed_trials();
  if (sizes.empty()) {
    throw RunError("no batch size gave a speed: " + findings.trials.begin()->second.front().trial.reason);
  }
  findings.fastest = sizes_by_speed(findings.trials).front();
  return findings;
}

}  // namespace cnnbench
