#include "results/analysis/comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "base/statistics.h"
#include "base/text.h"

namespace cnnbench::results {
namespace {

// The logarithms of the ratios within pairs. Empty unless most trials have a partner.
std::vector<double> paired_log_ratios(const Trials& baseline, const Trials& candidate) {
  std::map<std::pair<std::string, int64_t>, double> partners;
  for (const StoredResult* trial : baseline) {
    if (!trial->trial.pairing.empty() &&
        !partners.try_emplace({trial->trial.pairing, trial->trial.number}, trial->images_per_second).second) {
      return {};
    }
  }
  std::vector<double> ratios;
  for (const StoredResult* trial : candidate) {
    if (const auto partner = partners.extract({trial->trial.pairing, trial->trial.number})) {
      ratios.push_back(std::log(trial->images_per_second / partner.mapped()));
    }
  }
  if (ratios.size() < 2 || 2 * ratios.size() <= std::max(baseline.size(), candidate.size())) {
    ratios.clear();
  }
  return ratios;
}

Estimate unpaired_log_ratio(const Trials& baseline, const Trials& candidate, double run_noise) {
  // A lone run is taken to be no steadier than those of the other side.
  for (const Trials* side : {&baseline, &candidate}) {
    if (side->size() > 2) {
      const std::vector<double> speeds = log_speeds(*side);
      run_noise = std::max(run_noise, robust_deviation(speeds, median(speeds)));
    }
  }
  return difference_of(estimate_speed(candidate, run_noise), estimate_speed(baseline, run_noise));
}

Change change_shown_by(const Interval& ratio, const Margins& margins) {
  if (!margins.tolerates(ratio.value) && (ratio.high < 1 || ratio.low > 1)) {
    return ratio.value < 1 ? Change::kSlower : Change::kFaster;
  }
  if (!(ratio.low >= 1 - margins.tolerance)) {
    return Change::kCannotTell;
  }
  return margins.tolerates(ratio.value) ? Change::kSame : Change::kNotSlower;
}

// Turns a verdict that would pass into "cannot tell".
void withhold_pass(CaseComparison& result, std::string remark) {
  result.change = std::max(result.change, Change::kCannotTell);
  result.remarks.push_back(std::move(remark));
}

// The logarithms of the speeds that trimming would leave out for being far too low, less the median.
std::vector<double> shortfalls_of(const Trials& usable) {
  if (usable.size() <= 5) {
    return {};
  }
  std::vector<double> speeds = log_speeds(usable);
  const double middle = median(speeds);
  const double limit = -std::max(0.1, 5 * robust_deviation(speeds, middle));
  std::ranges::for_each(speeds, [&](double& speed) { speed -= middle; });
  std::erase_if(speeds, [&](double speed) { return speed >= limit; });
  return speeds;
}

void remark_on_side(const Trials& trials, std::string_view side, std::vector<std::string>& remarks) {
  const Trials usable = usable_trials(trials);
  if (const auto bad = std::ranges::find_if_not(trials, &StoredResult::usable); bad != trials.end()) {
    const std::string how_many = trials.size() == 1 ? formatted("The {}", side)
                                                    : formatted("Of the {}'s {} runs, {}", side,
                                                                trials.size(), trials.size() - usable.size());
    remarks.push_back(formatted("{} cannot be used ({}: {}).", how_many, (*bad)->source, (*bad)->fault));
  }
  if (const size_t copies = usable.size() - distinct_runs(usable).size(); copies > 0) {
    remarks.push_back(formatted("Of the {}'s results, {} only repeat another.", side, copies));
  }
  std::map<std::string, size_t> warned;
  for (const StoredResult* trial : usable) {
    for (const measure::Warning& warning : trial->warnings) {
      ++warned[warning.code];
    }
  }
  for (const auto& [code, count] : warned) {
    remarks.push_back(
        formatted("The {} has the warning {} in {} of {} runs.", side, code, count, usable.size()));
  }
  if (const auto noisy = std::ranges::count_if(
          usable, [](const StoredResult* run) { return run->explanation.limit == "noise"; });
      noisy > 0) {
    remarks.push_back(
        formatted("The {} was held back by a noisy machine in {} of {} runs.", side, noisy, usable.size()));
  }
  if (const std::vector<double> far = shortfalls_of(usable); !far.empty()) {
    remarks.push_back(formatted("Of the {}'s {} runs, {} fell far behind the rest, by up to {:.0f}%.", side,
                                usable.size(), far.size(), -100 * std::expm1(std::ranges::min(far))));
  }
}

// Trimming guards against chance, but runs that are slow again and again are a regression.
void count_trimmed_runs(const Trials& baseline, const Trials& candidate, const Margins& margins,
                        CaseComparison& result) {
  const auto mean_shortfall = [](const Trials& runs) {
    const std::vector<double> far = shortfalls_of(undisturbed_trials(runs));
    return std::accumulate(far.begin(), far.end(), 0.0) / static_cast<double>(runs.size());
  };
  const double untrimmed =
      result.ratio.value * std::exp(mean_shortfall(candidate) - mean_shortfall(baseline));
  if (result.change < Change::kCannotTell && untrimmed < 1 - margins.tolerance) {
    withhold_pass(result, formatted("With the runs that fell far behind, the ratio is {:.3f}.", untrimmed));
  }
}

// Holds each node of the candidate against its own earlier runs, or else against the whole baseline.
void judge_each_node(const Trials& baseline, const Trials& candidate, const Margins& margins,
                     CaseComparison& result) {
  const std::vector<CaseRuns> nodes = group_by(candidate, &StoredResult::node);
  if (nodes.size() < 2 || result.change == Change::kSlower) {
    return;
  }
  std::map<std::string, Trials> earlier;
  for (const StoredResult* run : baseline) {
    earlier[run->node()].push_back(run);
  }
  const std::vector<double> speeds = log_speeds(baseline);
  Estimate any_node = estimate_speed(baseline, margins.run_noise);
  any_node.variance += std::pow(robust_deviation(speeds, median(speeds)), 2);
  for (const CaseRuns& node : nodes) {
    const auto own = earlier.find(node.name);
    const Estimate change = own == earlier.end()
                                ? difference_of(estimate_speed(node.trials, margins.run_noise), any_node)
                                : unpaired_log_ratio(own->second, node.trials, margins.run_noise);
    if (std::exp(change.centre) >= 1 - margins.tolerance) {
      continue;
    }
    const double p_value = change.p_value() * static_cast<double>(nodes.size());
    const std::string name = node.name.empty() ? "an unnamed host" : node.name;
    const std::string finding =
        formatted("On {}, the candidate is {:.0f}% slower", name, -100 * std::expm1(change.centre));
    // A lone run may have been disturbed throughout.
    if (p_value < kFalseAlarmRate && node.trials.size() > 1) {
      result.p_value = result.slow_nodes.empty() ? p_value : std::min(result.p_value, p_value);
      result.change = Change::kSlower;
      result.slow_nodes.push_back(name);
      result.remarks.push_back(finding + ".");
    } else if (p_value < kFalseAlarmRate || change.centre < -4 * margins.run_noise) {
      withhold_pass(result, finding + ", which may be noise. Run more trials there.");
    }
  }
}

void remark_on_certainty(size_t fewest_runs, const Margins& margins, CaseComparison& result) {
  if (fewest_runs == 1) {
    result.remarks.push_back(
        formatted("One run cannot show how much runs vary, so the interval assumes {:g}% (--run_noise).",
                  100 * margins.run_noise));
  }
  if (result.change == Change::kNotSlower) {
    result.remarks.emplace_back("It looks faster, but that may be chance.");
  }
  if (result.change == Change::kCannotTell) {
    result.remarks.push_back(
        formatted("A slowdown beyond {:g}% is neither shown nor ruled out. {}", 100 * margins.tolerance,
                  fewest_runs < kDefaultTrials ? formatted("Run {} trials of each.", kDefaultTrials)
                                               : "Run more or longer trials, or on a quieter machine."));
  }
}

bool are_the_same_runs(const Trials& baseline, const Trials& candidate) {
  Trials both = baseline;
  both.insert(both.end(), candidate.begin(), candidate.end());
  return baseline.size() == candidate.size() && distinct_runs(both).size() == baseline.size() &&
         typical_speed(candidate).value == typical_speed(baseline).value;
}

void judge_speeds(Trials baseline, const Trials& candidate, const Margins& margins, CaseComparison& result) {
  if (are_the_same_runs(baseline, candidate)) {
    result.ratio = {.value = 1, .low = 1, .high = 1};
    result.change = Change::kSame;
    result.remarks.emplace_back("Both sides are the very same runs.");
    return;
  }
  const Trials quiet_before = undisturbed_trials(baseline);
  const Trials quiet_after = undisturbed_trials(candidate);
  const size_t disturbed = baseline.size() - quiet_before.size();
  // Pairing cancels a disturbance out, unless that hit mostly the baseline's trials.
  const bool one_sided = 4 * disturbed > baseline.size() + 4 * (candidate.size() - quiet_after.size());
  const std::vector<double> pairs =
      one_sided ? std::vector<double>() : paired_log_ratios(baseline, candidate);
  result.paired = !pairs.empty();
  if (!result.paired && disturbed > 0 && !quiet_before.empty()) {
    baseline = quiet_before;
    result.baseline_speed = typical_speed(baseline);
    result.remarks.emplace_back("The baseline's disturbed runs are left out.");
  }
  const Estimate estimate =
      result.paired ? estimate_of(pairs) : unpaired_log_ratio(baseline, candidate, margins.run_noise);
  result.ratio = estimate.interval();
  const StoredResult& run = representative(candidate);
  if (const std::string other = other_work(representative(baseline), run); !other.empty()) {
    result.other_work = true;
    return withhold_pass(result, formatted("The candidate ran {}, so the ratio is no verdict.", other));
  }
  result.p_value = estimate.p_value();
  result.change = change_shown_by(result.ratio, margins);
  remark_on_certainty(std::min(baseline.size(), candidate.size()), margins, result);
  if (!result.paired && result.change == Change::kSlower && !quiet_after.empty() &&
      quiet_after.size() < candidate.size() &&
      unpaired_log_ratio(baseline, quiet_after, margins.run_noise).interval().value >=
          1 - margins.tolerance) {
    result.change = Change::kCannotTell;
    result.remarks.emplace_back(
        "Only the candidate's disturbed runs are slower. Repeat it on a quiet machine.");
  }
  judge_each_node(baseline, candidate, margins, result);
  count_trimmed_runs(baseline, candidate, margins, result);
  if (const std::string bias = baseline_bias(baseline, run); !result.paired && !bias.empty()) {
    withhold_pass(result, formatted("The baseline {}, which could hide a slowdown. Measure it again.", bias));
  }
}

// Holm's method: among many equal cases, one in twenty would otherwise be called different.
void allow_for_many_cases(std::vector<CaseComparison>& cases) {
  std::vector<CaseComparison*> tested;
  for (CaseComparison& one : cases) {
    if (!std::isnan(one.ratio.value) && !one.other_work) {
      tested.push_back(&one);
    }
  }
  std::ranges::sort(tested, {}, &CaseComparison::p_value);
  bool stands = true;
  for (size_t rank = 0; rank < tested.size(); ++rank) {
    CaseComparison& one = *tested[rank];
    stands = stands && one.p_value * static_cast<double>(tested.size() - rank) <= kFalseAlarmRate;
    if (!stands && (one.change == Change::kSlower || one.change == Change::kFaster)) {
      one.remarks.push_back(formatted("It looks {}, but among {} cases that may be chance. Run more trials.",
                                      name_of(one.change), tested.size()));
      one.change = one.change == Change::kSlower ? Change::kCannotTell : Change::kNotSlower;
    }
  }
}

// Gives each case of the baseline its partner among the candidate's, or null.
class CaseMatcher {
 public:
  CaseMatcher(const std::vector<CaseRuns>& baseline, const std::vector<CaseRuns>& candidate)
      : baseline_(baseline), candidate_(candidate), partners_(baseline.size()) {
    match([](const StoredResult& run) {
      return run.trial.case_name + "\n" + configuration_key(run) + run.fact("network_digest");
    });
    match([](const StoredResult& run) { return run.trial.case_name; });
    match([](const StoredResult& run) { return run.trial.case_name + "\n" + configuration_key(run); });
    match([](const StoredResult& run) { return configuration_key(run) + run.fact("network_digest"); });
    match(configuration_key);
    // The keys get looser from here, for an upgrade that changed a flag throughout, and for logs, which say
    // less.
    match([](const StoredResult& run) {
      return workload_key(run) + key_of(run, {"dataset", "input", "precision", "engine"});
    });
    match([](const StoredResult& run) {
      const std::string precision = run.fact("precision");
      return workload_key(run) + run.fact("input") + (precision.empty() ? "fp32" : precision);
    });
    match(workload_key);
    match([](const StoredResult& run) {
      const std::string network = run.fact("network_digest");
      return network.empty() ? "" : network + key_of(run, {"mode", "batch_size", "global_batch_size"});
    });
    if (taken_.empty()) {
      match([](const StoredResult& run) { return key_of(run, {"model", "mode"}); });
    }
    if (taken_.empty()) {
      match([](const StoredResult& /*run*/) { return "the only one"; });
    }
  }

  const CaseRuns* partner_of(size_t index) const { return partners_[index]; }
  bool taken(const CaseRuns& one) const { return taken_.contains(&one); }

 private:
  // Joins the free cases whose key is theirs alone on both sides.
  void match(const std::function<std::string(const StoredResult&)>& key) {
    const auto takes_part = [&](const std::vector<CaseRuns>& side, const StoredResult& run) {
      return side.size() == 1 || run.usable() || !run.configuration.empty() || !run.trial.case_name.empty();
    };
    std::map<std::string, std::pair<std::vector<size_t>, std::vector<const CaseRuns*>>> by_key;
    for (size_t i = 0; i < baseline_.size(); ++i) {
      if (const StoredResult& run = representative(baseline_[i].trials);
          partners_[i] == nullptr && takes_part(baseline_, run)) {
        by_key[key(run)].first.push_back(i);
      }
    }
    for (const CaseRuns& one : candidate_) {
      if (const StoredResult& run = representative(one.trials); !taken(one) && takes_part(candidate_, run)) {
        by_key[key(run)].second.push_back(&one);
      }
    }
    for (const auto& [shared, sides] : by_key) {
      if (!shared.empty() && sides.first.size() == 1 && sides.second.size() == 1) {
        partners_[sides.first.front()] = sides.second.front();
        taken_.insert(sides.second.front());
      }
    }
  }

  const std::vector<CaseRuns>& baseline_;
  const std::vector<CaseRuns>& candidate_;
  std::vector<const CaseRuns*> partners_;
  std::set<const CaseRuns*> taken_;
};

// The nodes of a fleet that did not come back. A candidate from other machines, or from a few of these, lacks
// none.
std::vector<std::string> vanished_nodes(const Trials& baseline, const Trials& candidate) {
  std::set<std::string> before;
  std::set<std::string> after;
  std::ranges::transform(baseline, std::inserter(before, before.end()), &StoredResult::node);
  std::ranges::transform(candidate, std::inserter(after, after.end()), &StoredResult::node);
  std::vector<std::string> gone;
  if (candidate.size() < baseline.size() && 2 * after.size() > before.size() &&
      std::ranges::includes(before, after)) {
    before.erase("");
    std::ranges::set_difference(before, after, std::back_inserter(gone));
  }
  return gone;
}

// One comparison for each platform on which the candidate did this work.
void compare_work(const CaseRuns& baseline, const CaseRuns& candidate, Comparison& comparison) {
  const std::vector<CaseRuns> before = split_by_platform(baseline.trials);
  const std::vector<CaseRuns> after = split_by_platform(candidate.trials);
  const std::vector<std::string> gone = vanished_nodes(baseline.trials, candidate.trials);
  const bool ranks_match =
      std::ranges::equal(before, after, {}, &CaseRuns::speed_group, &CaseRuns::speed_group);
  for (size_t i = 0; i < after.size(); ++i) {
    const bool by_rank = ranks_match && after[i].speed_group > 0;
    const CaseRuns& partner =
        by_rank ? before[i] : platform_to_compare(before, representative(after[i].trials));
    CaseComparison one = compare_trials(partner.trials, after[i].trials, comparison.margins);
    const std::string old_name = baseline.name + partner.name;
    const std::string new_name = candidate.name + after[i].name;
    one.name = baseline.name == candidate.name ? new_name : old_name + " -> " + new_name;
    if (before.size() > 1 && partner.name != after[i].name) {
      one.remarks.push_back(formatted("Of the baseline, only these runs count here: {}.", old_name));
    }
    if (partner.speed_group > 0 || after[i].speed_group > 0) {
      one.remarks.emplace_back(kSpeedGroupsRemark);
    }
    if (!gone.empty()) {
      withhold_pass(one, formatted("The candidate has no run on {}.", join(gone, ", ")));
    }
    comparison.cases.push_back(std::move(one));
  }
}

}  // namespace

std::string_view name_of(Change change) {
  constexpr std::array kNames = {"new", "same", "not slower", "faster", "cannot tell", "slower", "failed"};
  return kNames.at(static_cast<size_t>(change));
}

Change Comparison::overall() const {
  return cases.empty() ? Change::kCannotTell
                       : std::ranges::max_element(cases, {}, &CaseComparison::change)->change;
}

std::string baseline_bias(const Trials& baseline, const StoredResult& candidate) {
  if (std::ranges::all_of(baseline, &StoredResult::disturbed)) {
    return "was disturbed in every run";
  }
  const StoredResult& run = representative(baseline);
  for (const char* name : {"batch_size", "global_batch_size"}) {
    if (std::abs(run.figure(name) - candidate.figure(name)) > 0) {
      return formatted("had a {} of {}, not {}", name, run.fact(name), candidate.fact(name));
    }
  }
  const auto machine = [](const StoredResult& one) {
    return one.node() + key_of(one, {"cpu", "logical_cpus"});
  };
  const auto cpus = [](const StoredResult& one) {
    return std::fmin(one.figure("usable_cpus"), one.figure("cpu_quota"));
  };
  if (run.held_by_quota && cpus(run) < cpus(candidate)) {
    return formatted("was held to {:g} CPUs by a quota", cpus(run));
  }
  if (!run.host.empty() && machine(run) == machine(candidate) && cpus(run) < cpus(candidate)) {
    return formatted("had only {:g} of the {:g} CPUs that the same machine gives now", cpus(run),
                     cpus(candidate));
  }
  return "";
}

const CaseRuns& platform_to_compare(const std::vector<CaseRuns>& platforms, const StoredResult& candidate) {
  return *std::ranges::max_element(platforms, {}, [&](const CaseRuns& one) {
    const StoredResult& run = representative(one.trials);
    return std::tuple(run.usable(), platform_key(run) == platform_key(candidate),
                      run.processor() == candidate.processor(), run.usable() ? run.images_per_second : 0);
  });
}

CaseComparison compare_trials(const Trials& baseline, const Trials& candidate, const Margins& margins) {
  CaseComparison result{.baseline = baseline,
                        .candidate = candidate,
                        .baseline_speed = typical_speed(baseline),
                        .candidate_speed = typical_speed(candidate),
                        .differences = differences_between(baseline, candidate)};
  remark_on_side(baseline, "baseline", result.remarks);
  remark_on_side(candidate, "candidate", result.remarks);
  const Trials before = distinct_runs(usable_trials(baseline));
  const Trials after = distinct_runs(usable_trials(candidate));
  if (baseline.empty()) {
    result.change = Change::kNew;
  } else if (candidate.empty()) {
    result.remarks.emplace_back("The candidate has no such case.");
  } else if (!before.empty() && !after.empty()) {
    judge_speeds(before, after, margins, result);
  }
  // A crash now and then is a regression too, however fast the other runs are.
  if (!all_usable(candidate)) {
    result.change = Change::kFailed;
  }
  return result;
}

Comparison compare_results(const StoredResults& baseline, const StoredResults& candidate,
                           const Margins& margins) {
  const std::vector<CaseRuns> old_cases = group_by_work(as_trials(baseline));
  const std::vector<CaseRuns> new_cases = group_by_work(as_trials(candidate));
  const CaseMatcher matcher(old_cases, new_cases);
  Comparison comparison{.margins = margins};
  const auto add_unmatched = [&](const CaseRuns& work, bool is_new) {
    for (const CaseRuns& part : split_by_platform(work.trials)) {
      comparison.cases.push_back(is_new ? compare_trials({}, part.trials, margins)
                                        : compare_trials(part.trials, {}, margins));
      comparison.cases.back().name = work.name + part.name;
    }
  };
  for (size_t i = 0; i < old_cases.size(); ++i) {
    if (const CaseRuns* partner = matcher.partner_of(i)) {
      compare_work(old_cases[i], *partner, comparison);
    } else {
      add_unmatched(old_cases[i], /*is_new=*/false);
    }
  }
  for (const CaseRuns& one : new_cases) {
    if (!matcher.taken(one)) {
      add_unmatched(one, /*is_new=*/true);
    }
  }
  allow_for_many_cases(comparison.cases);
  return comparison;
}

}  // namespace cnnbench::results
