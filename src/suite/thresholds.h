#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

enum class MetricUnit : uint8_t { kPlain, kSeconds, kBytes, kFraction };

// A figure of a result that a threshold can bound.
struct Metric {
  std::string_view name;
  MetricUnit unit = MetricUnit::kPlain;
  double (*read)(const StoredResult&) = nullptr;
};

inline constexpr std::string_view kSpeedMetric = "images_per_sec";
inline constexpr std::string_view kLargestBatchMetric = "max_batch_size";

std::span<const Metric> threshold_metrics();
const Metric* find_metric(std::string_view name);  // null if there is none

// The one for that metric, which is added without bounds if it is missing.
StoredThreshold& threshold_on(std::string_view metric, std::vector<StoredThreshold>& thresholds);

// Whether or not that counts as the run's fault.
bool diverged_or_died(const StoredResult& result);

// Sets each one's value and whether it is met: a value on a bound meets it, and a missing one does not. A
// network that diverged or died has no accuracy.
// Returns a sentence for each that is missed.
std::vector<std::string> judge_thresholds(const StoredResult& result,
                                          std::vector<StoredThreshold>& thresholds);

}  // namespace cnnbench
