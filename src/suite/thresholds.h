#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::suite {

enum class MetricUnit : uint8_t { kPlain, kSeconds, kBytes, kFraction };

// A figure of a result that a threshold can bound.
struct ThresholdMetric {
  std::string_view name;
  MetricUnit unit = MetricUnit::kPlain;
  double (*read)(const results::StoredResult&) = nullptr;
};

inline constexpr std::string_view kSpeedMetric = "images_per_sec";
inline constexpr std::string_view kLargestBatchMetric = "max_batch_size";

std::span<const ThresholdMetric> threshold_metrics();
const ThresholdMetric* find_metric(std::string_view name);  // null if there is none

// The one for that metric, which is added without bounds if it is missing.
results::StoredThreshold& threshold_on(std::string_view metric,
                                       std::vector<results::StoredThreshold>& thresholds);

// Whether or not that counts as the run's fault.
bool diverged_or_died(const results::StoredResult& result);

// Sets each one's value and whether it is met: a value on a bound meets it, and a missing one does not. A
// network that diverged or died has no accuracy.
// Returns a sentence for each that is missed.
std::vector<std::string> judge_thresholds(const results::StoredResult& result,
                                          std::vector<results::StoredThreshold>& thresholds);

struct BaselineMatch {
  results::Trials runs;  // usable and undisturbed ones that the trial is held against
  std::string mismatch;  // a sentence on why there are none, which fails the trial
};

// Earlier results, from which a trial's threshold comes.
struct Baseline {
  std::filesystem::path path;
  const results::StoredResults* results = nullptr;
  double tolerance = 0;   // a fraction
  bool any_case = false;  // if the results are of one case, that is the one, if it has the network and mode

  // The case with the trial's name, or else the one nearest to its configuration that does not contradict it.
  BaselineMatch match(const results::StoredResult& trial, std::string_view metric) const;

  // Raises the minimum of `metric` to what `runs`, which are some, typically reach, less the tolerance.
  void tighten(const results::Trials& runs, std::string_view metric,
               std::vector<results::StoredThreshold>& thresholds) const;
};

}  // namespace cnnbench::suite
