#include "suite/thresholds.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace cnnbench {
namespace {

constexpr Metric kMetrics[] = {
    {kSpeedMetric, MetricUnit::kPlain, [](const StoredResult& r) { return r.images_per_second; }},
    {"gflops_per_sec", MetricUnit::kPlain, [](const StoredResult& r) { return r.gigaflops_per_second; }},
    {"peak_memory_bytes", MetricUnit::kBytes, [](const StoredResult& r) { return r.peak_memory_bytes; }},
    {"latency_p50", MetricUnit::kSeconds, [](const StoredResult& r) { return r.step_percentile(0.5); }},
    {"latency_p90", MetricUnit::kSeconds, [](const StoredResult& r) { return r.step_percentile(0.9); }},
    {"latency_p99", MetricUnit::kSeconds, [](const StoredResult& r) { return r.step_percentile(0.99); }},
    {"top_1", MetricUnit::kFraction, [](const StoredResult& r) { return r.top_1; }},
    {"top_5", MetricUnit::kFraction, [](const StoredResult& r) { return r.top_5; }},
    {"loss", MetricUnit::kPlain, [](const StoredResult& r) { return r.last_loss(); }},
    {kLargestBatchMetric, MetricUnit::kPlain,
     [](const StoredResult& r) { return static_cast<double>(r.batch_size); }}};

std::string plain_figure(double value) {
  return std::abs(value) >= 1e5 ? formatted("{:.0f}", value) : formatted("{:.6g}", value);
}

}  // namespace

std::span<const Metric> threshold_metrics() { return kMetrics; }

const Metric* find_metric(std::string_view name) {
  const Metric* found = std::ranges::find(kMetrics, name, &Metric::name);
  return found == std::end(kMetrics) ? nullptr : found;
}

StoredThreshold& threshold_on(std::string_view metric, std::vector<StoredThreshold>& thresholds) {
  const auto found = std::ranges::find(thresholds, metric, &StoredThreshold::metric);
  return found != thresholds.end() ? *found
                                   : thresholds.emplace_back(StoredThreshold{.metric = std::string(metric)});
}

bool diverged_or_died(const StoredResult& result) {
  return std::ranges::any_of(result.warnings,
                             [](const Warning& each) {
                               return each.code.starts_with("non_finite") || each.code == "constant_logits";
                             }) ||
         std::ranges::any_of(result.losses, [](double loss) { return !std::isfinite(loss); });
}

std::vector<std::string> judge_thresholds(const StoredResult& result,
                                          std::vector<StoredThreshold>& thresholds) {
  std::vector<std::string> misses;
  for (StoredThreshold& threshold : thresholds) {
    const Metric& metric = *find_metric(threshold.metric);
    // A dead network may still score the share of the class that its biases favour.
    const bool means_nothing = metric.unit == MetricUnit::kFraction && diverged_or_died(result);
    const double value = threshold.value = means_nothing ? kNoFigure : metric.read(result);
    const bool low = value < threshold.minimum;
    threshold.met = std::isfinite(value) && !low && !(value > threshold.maximum);
    if (means_nothing) {
      misses.push_back(
          formatted("{} has a threshold, but the network diverged or died, so its accuracy means nothing.",
                    threshold.metric));
    } else if (!std::isfinite(value)) {
      misses.push_back(formatted("{} has a threshold, but the run gave no such figure.", threshold.metric));
    } else if (!threshold.met) {
      misses.push_back(formatted("{} is {}, {} {}.", threshold.metric, plain_figure(value),
                                 low ? "below the minimum of" : "above the maximum of",
                                 plain_figure(low ? threshold.minimum : threshold.maximum)));
    }
  }
  return misses;
}

}  // namespace cnnbench
