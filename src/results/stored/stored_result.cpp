#include "results/stored/stored_result.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/mapped.h"
#include "base/text.h"
#include "measure/statistics.h"

namespace cnnbench::results {

std::string StoredThreshold::describe() const {
  std::vector<std::string> limits;
  if (!std::isnan(minimum)) {
    limits.push_back(formatted("at least {:g}", minimum));
  }
  if (!std::isnan(maximum)) {
    limits.push_back(formatted("at most {:g}", maximum));
  }
  return formatted("{} is {}, and must be {}", metric,
                   std::isnan(value) ? "unknown" : formatted("{:g}", value), join(limits, " and "));
}

std::string StoredResult::fact(const std::string& name) const {
  for (const Facts* facts : {&configuration, &procedure, &hardware, &software}) {
    if (const auto found = facts->find(name); found != facts->end()) {
      return found->second;
    }
  }
  return "";
}

double StoredResult::figure(const std::string& name) const {
  const std::string text = fact(name);
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return end == text.c_str() ? kNoFigure : value;
}

std::string StoredResult::processor() const { return fact("gpu").empty() ? fact("cpu") : fact("gpu"); }

std::string StoredResult::node() const { return std::string(trim(host + " " + trial.unit)); }

bool StoredResult::has_warning(std::string_view code) const {
  return std::ranges::count(warnings, code, &measure::Warning::code) > 0;
}

bool StoredResult::disturbed() const { return !held_by_quota && has_warning("disturbed"); }

std::string StoredResult::failure() const {
  if (!usable()) {
    return fault;
  }
  std::vector<std::string> misses;
  for (const StoredThreshold& threshold : trial.thresholds) {
    if (!threshold.met) {
      misses.push_back(threshold.describe());
    }
  }
  if (misses.empty() && trial.status == "missed_threshold") {
    return trial.reason.empty() ? "it missed a threshold" : trial.reason;
  }
  return join(misses, "; ");
}

double StoredResult::step_percentile(double fraction) const {
  if (step_seconds.empty() || !step_numbers.empty()) {
    return kNoFigure;
  }
  std::vector<double> sorted = step_seconds;
  std::ranges::sort(sorted);
  return quantile_of_sorted(sorted, fraction);
}

Trials as_trials(const StoredResults& results) {
  return mapped(results, [](const StoredResult& result) { return &result; });
}

Trials trials_where(const Trials& trials, const std::function<bool(const StoredResult&)>& holds) {
  Trials kept = trials;
  std::erase_if(kept, [&](const StoredResult* trial) { return !holds(*trial); });
  return kept;
}

bool all_usable(const Trials& trials) { return std::ranges::all_of(trials, &StoredResult::usable); }

Trials usable_trials(const Trials& trials) { return trials_where(trials, &StoredResult::usable); }

Trials undisturbed_trials(const Trials& trials) {
  return trials_where(trials, std::not_fn(&StoredResult::disturbed));
}

}  // namespace cnnbench::results
