#include "suite/thresholds.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.h"
#include "results/analysis/comparison.h"

namespace cnnbench::suite {
namespace {

constexpr ThresholdMetric kMetrics[] = {
    {kSpeedMetric, MetricUnit::kPlain, [](const results::StoredResult& r) { return r.images_per_second; }},
    {"gflops_per_sec", MetricUnit::kPlain,
     [](const results::StoredResult& r) { return r.gigaflops_per_second; }},
    {"peak_memory_bytes", MetricUnit::kBytes,
     [](const results::StoredResult& r) { return r.peak_memory_bytes; }},
    {"latency_p50", MetricUnit::kSeconds,
     [](const results::StoredResult& r) { return r.step_percentile(0.5); }},
    {"latency_p90", MetricUnit::kSeconds,
     [](const results::StoredResult& r) { return r.step_percentile(0.9); }},
    {"latency_p99", MetricUnit::kSeconds,
     [](const results::StoredResult& r) { return r.step_percentile(0.99); }},
    {"top_1", MetricUnit::kFraction, [](const results::StoredResult& r) { return r.top_1; }},
    {"top_5", MetricUnit::kFraction, [](const results::StoredResult& r) { return r.top_5; }},
    {"loss", MetricUnit::kPlain, [](const results::StoredResult& r) { return r.last_loss(); }},
    {kLargestBatchMetric, MetricUnit::kPlain,
     [](const results::StoredResult& r) { return static_cast<double>(r.batch_size); }}};

std::string plain_figure(double value) {
  return std::abs(value) >= 1e5 ? formatted("{:.0f}", value) : formatted("{:.6g}", value);
}

// A log says less than a result, so only what both say must agree. Logs name no precision for fp32.
bool could_be_one_case(const results::StoredResult& earlier, const results::StoredResult& trial) {
  results::Facts facts = earlier.configuration;
  facts.emplace("precision", "fp32");
  if (earlier.imported) {
    facts.erase("engine");  // tf_cnn_benchmarks is none of ours
  }
  return facts.contains("model") && std::ranges::all_of(facts, [&](const auto& fact) {
           const auto ours = trial.configuration.find(fact.first);
           return ours == trial.configuration.end() || ours->second == fact.second;
         });
}

// The usable runs of the work that fits the trial best. May be none.
results::Trials nearest_work(const Baseline& baseline, const results::StoredResult& trial) {
  const auto has_its_name = [&](const results::StoredResult& run) {
    return run.trial.case_name == trial.trial.case_name;
  };
  results::Trials runs = results::as_trials(*baseline.results);
  const bool is_named = std::ranges::any_of(*baseline.results, has_its_name);
  if (is_named || !baseline.any_case || results::group_by_work(runs).size() > 1) {
    std::erase_if(runs, [&](const results::StoredResult* run) {
      return !(is_named ? has_its_name(*run) : could_be_one_case(*run, trial));
    });
  }
  std::vector<results::CaseRuns> works = results::group_by_work(results::usable_trials(runs));
  const auto nearest = std::ranges::min_element(works, {}, [&](const results::CaseRuns& work) {
    const results::StoredResult& run = results::representative(work.trials);
    return std::tuple(!results::other_work(run, trial).empty(), run.configuration != trial.configuration,
                      results::differences_between(work.trials, {&trial}).size());
  });
  return nearest == works.end() ? results::Trials() : std::move(nearest->trials);
}

}  // namespace

std::span<const ThresholdMetric> threshold_metrics() { return kMetrics; }

const ThresholdMetric* find_metric(std::string_view name) {
  const ThresholdMetric* found = std::ranges::find(kMetrics, name, &ThresholdMetric::name);
  return found == std::end(kMetrics) ? nullptr : found;
}

results::StoredThreshold& threshold_on(std::string_view metric,
                                       std::vector<results::StoredThreshold>& thresholds) {
  const auto found = std::ranges::find(thresholds, metric, &results::StoredThreshold::metric);
  return found != thresholds.end()
             ? *found
             : thresholds.emplace_back(results::StoredThreshold{.metric = std::string(metric)});
}

bool diverged_or_died(const results::StoredResult& result) {
  return std::ranges::any_of(result.warnings,
                             [](const measure::Warning& each) {
                               return each.code.starts_with("non_finite") || each.code == "constant_logits";
                             }) ||
         std::ranges::any_of(result.losses, [](double loss) { return !std::isfinite(loss); });
}

std::vector<std::string> judge_thresholds(const results::StoredResult& result,
                                          std::vector<results::StoredThreshold>& thresholds) {
  std::vector<std::string> misses;
  for (results::StoredThreshold& threshold : thresholds) {
    const ThresholdMetric& metric = *find_metric(threshold.metric);
    // A dead network may still score the share of the class that its biases favour.
    const bool means_nothing = metric.unit == MetricUnit::kFraction && diverged_or_died(result);
    const double value = threshold.value = means_nothing ? results::kNoFigure : metric.read(result);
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

BaselineMatch Baseline::match(const results::StoredResult& trial, std::string_view metric) const {
  const auto refusal = [&](const std::string& reason, const char* remedy) {
    return BaselineMatch{.mismatch = formatted("The baseline '{}' {}. {}, or give the case baseline = \"\".",
                                               path.string(), reason, remedy)};
  };
  const results::Trials work = nearest_work(*this, trial);
  if (work.empty()) {
    return refusal("has no sound run with this case's name or configuration", "Add one");
  }
  if (const std::string other = results::other_work(trial, results::representative(work)); !other.empty()) {
    return refusal("ran " + other, "Measure it again");
  }
  const std::vector<results::CaseRuns> platforms = results::split_by_platform(work);
  const results::Trials& runs = results::platform_to_compare(platforms, trial).trials;
  if (metric != kSpeedMetric) {
    return {.runs = runs};
  }
  if (const std::string bias = results::baseline_bias(runs, trial); !bias.empty()) {
    return refusal(bias + ", which could hide a slowdown", "Measure it again");
  }
  return {.runs = results::undisturbed_trials(runs)};
}

void Baseline::tighten(const results::Trials& runs, std::string_view metric,
                       std::vector<results::StoredThreshold>& thresholds) const {
  const double typical =
      metric == kSpeedMetric ? results::typical_speed(runs).value : find_metric(metric)->read(*runs.back());
  results::StoredThreshold& threshold = threshold_on(metric, thresholds);
  threshold.minimum = std::fmax(threshold.minimum, typical * (1 - tolerance));
}

}  // namespace cnnbench::suite
