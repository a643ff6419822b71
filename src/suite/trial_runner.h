#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "base/clock.h"
#include "base/progress_bar.h"
#include "report/console.h"
#include "run/interruption.h"
#include "suite/trial.h"

namespace cnnbench {

// Below the root, for trials that no longer count. No reader looks there.
inline constexpr const char* kSetAsideFolder = ".earlier";

// Runs trials one after another into a folder, and shows their progress on standard error. While it lives,
// the signals that Interruption catches make run() throw a TrialInterrupted.
class TrialRunner {
 public:
  // May add files to the trial's folder, which then appears whole or not at all.
  using Finisher = std::function<void(const TrialRecord&, const std::filesystem::path& folder)>;

  // `expected` is the number of trials.
  TrialRunner(std::filesystem::path root, int64_t expected, const Console& console);

  // Keeps the trial in `folder`, which is below the root and must not exist. The trials that share a parent
  // folder are a series, to be pooled. One that ran another network, or on other hardware, than its series is
  // kept out of readers' sight, and a RunError says so.
  TrialRecord run(TrialPlan plan, const std::string& label, const std::filesystem::path& folder,
                  const Finisher& finish = {});

  // For a trial of that series that ran earlier.
  void adopt(const StoredResult& trial, const std::filesystem::path& series);

  // After the last trial, since each one's own warning has scrolled away by then.
  void warn_of_disturbed_trials() const;

 private:
  std::filesystem::path root_;
  int64_t expected_;
  int64_t done_ = 0;
  int64_t timed_ = 0;
  int64_t disturbed_ = 0;
  std::map<std::filesystem::path, Facts> work_;  // of each series
  const Console& console_;
  Interruption interruption_;
  Stopwatch clock_;
  ProgressBar bar_;
};

// A name for a file that shows what it can of the user's text, and differs for each text.
std::string folder_name_for(std::string_view text);

std::string trial_folder_name(int64_t number);  // "trial-2"

}  // namespace cnnbench
