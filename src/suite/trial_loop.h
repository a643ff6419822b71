#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "report/console.h"
#include "results/analysis/estimate.h"
#include "suite/trial.h"

namespace cnnbench::suite {

// Below the root, for trials that no longer count. No reader looks there.
inline constexpr const char* kSetAsideFolder = ".earlier";

// Repeated trials of one benchmark, which are pooled into one speed.
struct TrialSeries {
  std::string name;              // in the lines of progress
  std::filesystem::path folder;  // below the root; it gets a folder for each trial
  TrialPlan plan;
  int64_t trials = 1;                             // how many are wanted
  std::map<int64_t, results::StoredResult> done;  // by number. Those that are here already do not run again.
  // May add files to a trial's folder, which then appears whole or not at all.
  std::function<void(const TrialPlan&, const TrialRecord&, const std::filesystem::path& folder)> add_files;

  results::StoredResults results() const;
  results::Interval speed() const { return results::typical_speed(results::as_trials(results())); }
};

results::StoredResults results_of(std::span<const TrialSeries> all);

// The order of the series within a round. The last two keep a drift in the machine's speed from favouring
// one.
enum class RoundOrder : uint8_t {
  kFixed,        // ABC ABC
  kAlternating,  // ABC CBA
  kRotating      // ABC BCA
};

// It may throw to end the loop, or change how many trials any series wants.
using AfterTrial = std::function<void(TrialSeries&, const TrialRecord&)>;

// The loop of every command that repeats runs. It runs the first trial of every series, then the second, so
// that a slow spell of the machine does not fall on one series, and shows its progress on standard error.
// Throws a TrialInterrupted after a stop signal, and a RunError if a trial ran another network, or on other
// hardware, than the rest of its series. Such a trial is set aside.
void run_trials(std::span<TrialSeries> all, const std::filesystem::path& root, RoundOrder order,
                const report::Console& console, const AfterTrial& after_trial = {});

// A name for a file that shows what it can of the user's text, and differs for each text.
std::string folder_name_for(std::string_view text);

std::string trial_folder_name(int64_t number);  // "trial-2"

}  // namespace cnnbench::suite
