#include "suite/baseline.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/format.h"
#include "results/analysis/comparison.h"
#include "suite/thresholds.h"

namespace cnnbench {
namespace {

// A log says less than a result, so only what both say must agree. Logs name no precision for fp32.
bool could_be_one_case(const StoredResult& earlier, const StoredResult& trial) {
  Facts facts = earlier.configuration;
  facts.emplace("precision", "fp32");
  if (earlier.imported) {
    facts.erase("engine");  // tf_cnn_benchmarks is none of ours
  }
  return facts.contains("model") && std::ranges::all_of(facts, [&](const auto& fact) {
           const auto ours = trial.configuration.find(fact.first);
           return ours == trial.configuration.end() || ours->second == fact.second;
         });
}

// The sound runs of the work that fits the trial best. May be none.
Trials nearest_work(const Baseline& baseline, const StoredResult& trial) {
  const auto has_its_name = [&](const StoredResult& run) {
    return run.trial.case_name == trial.trial.case_name;
  };
  Trials runs = as_trials(*baseline.results);
  const bool is_named = std::ranges::any_of(*baseline.results, has_its_name);
  if (is_named || !baseline.any_case || group_by_work(runs).size() > 1) {
    std::erase_if(runs, [&](const StoredResult* run) {
      return !(is_named ? has_its_name(*run) : could_be_one_case(*run, trial));
    });
  }
  std::vector<CaseRuns> works = group_by_work(sound_trials(runs));
  const auto nearest = std::ranges::min_element(works, {}, [&](const CaseRuns& work) {
    const StoredResult& run = representative(work.trials);
    return std::tuple(!other_work(run, trial).empty(), run.configuration != trial.configuration,
                      differences_between(work.trials, {&trial}).size());
  });
  return nearest == works.end() ? Trials() : std::move(nearest->trials);
}

}  // namespace

BaselineMatch Baseline::match(const StoredResult& trial, std::string_view metric) const {
  const auto refusal = [&](const std::string& reason, const char* remedy) {
    return BaselineMatch{.mismatch = formatted("The baseline '{}' {}. {}, or give the case baseline = \"\".",
                                               path.string(), reason, remedy)};
  };
  const Trials work = nearest_work(*this, trial);
  if (work.empty()) {
    return refusal("has no sound run with this case's name or configuration", "Add one");
  }
  if (const std::string other = other_work(trial, representative(work)); !other.empty()) {
    return refusal("ran " + other, "Measure it again");
  }
  const std::vector<CaseRuns> platforms = split_by_platform(work);
  const Trials& runs = platform_to_compare(platforms, trial).trials;
  if (metric != kSpeedMetric) {
    return {.runs = runs};
  }
  if (const std::string handicap = handicap_of(runs, trial); !handicap.empty()) {
    return refusal(handicap + ", which could hide a slowdown", "Measure it again");
  }
  return {.runs = undisturbed_trials(runs)};
}

void Baseline::tighten(const Trials& runs, std::string_view metric,
                       std::vector<StoredThreshold>& thresholds) const {
  const double typical =
      metric == kSpeedMetric ? typical_speed(runs).value : find_metric(metric)->read(*runs.back());
  StoredThreshold& threshold = threshold_on(metric, thresholds);
  threshold.minimum = std::fmax(threshold.minimum, typical * (1 - tolerance));
}

}  // namespace cnnbench
