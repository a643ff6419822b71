#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

struct BaselineMatch {
  Trials runs;           // sound and undisturbed ones that the trial is held against
  std::string mismatch;  // a sentence on why there are none, which fails the trial
};

// Earlier results, from which a trial's threshold comes.
struct Baseline {
  std::filesystem::path path;
  const StoredResults* results = nullptr;
  double tolerance = 0;   // a fraction
  bool any_case = false;  // if the results are of one case, that is the one, if it has the network and mode

  // The case with the trial's name, or else the one nearest to its configuration that does not contradict it.
  BaselineMatch match(const StoredResult& trial, std::string_view metric) const;

  // Raises the minimum of `metric` to what `runs`, which are some, typically reach, less the tolerance.
  void tighten(const Trials& runs, std::string_view metric, std::vector<StoredThreshold>& thresholds) const;
};

}  // namespace cnnbench
