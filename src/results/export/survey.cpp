#include "results/export/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

using RunsByNode = std::map<std::string, Trials>;

// The nodes that were measured together with another. Build machines that each ran on a night of their own
// are a history, and a suite that was resumed on another host is one run.
std::set<std::string> nodes_with_company(const StoredResults& results) {
  constexpr double kLongestPause = 12 * 3600;
  Trials runs = as_trials(results);
  std::erase_if(runs, [](const StoredResult* run) { return run->node().empty(); });
  std::ranges::stable_sort(runs, {}, &StoredResult::unix_seconds);
  std::set<std::string> nodes;
  for (size_t i = 1; i < runs.size(); ++i) {
    const StoredResult& one = *runs[i - 1];
    const StoredResult& next = *runs[i];
    if (one.node() != next.node() && next.unix_seconds - one.unix_seconds < kLongestPause &&
        (suite_folder_of(one).empty() || suite_folder_of(one) != suite_folder_of(next))) {
      nodes.insert({one.node(), next.node()});
    }
  }
  return nodes;
}

// Whether these are machines that should all perform alike.
bool is_one_fleet(const Fleet& fleet, const RunsByNode& runs, const std::set<std::string>& with_company) {
  std::set<std::string> together;  // two folders of one host are one machine
  std::set<std::string> sizes;
  for (const NodeSpeed& node : fleet.nodes) {
    const StoredResult& run = representative(node.trials.empty() ? runs.at(node.name) : node.trials);
    if (with_company.contains(run.node()) || (run.node().empty() && !run.sound())) {
      together.insert(run.node().empty() ? node.name : run.node());
    }
    sizes.insert(run.trial.unit.empty() ? run.fact("logical_cpus") : "");
  }
  // No two of one size: somebody is choosing among a cloud's machines.
  const bool all_differ = sizes.size() == fleet.nodes.size() && !sizes.contains("");
  return !with_company.empty() && together.size() > 1 && 2 * together.size() >= fleet.nodes.size() &&
         !all_differ;
}

// Logs that name neither a host nor a time may be of nodes, or of anything else.
bool may_be_a_fleet(const Fleet& fleet) {
  return fleet.nodes.size() > 2 &&
         std::ranges::count(fleet.nodes, Standing::kSlow, &NodeSpeed::standing) > 0 &&
         std::ranges::all_of(fleet.nodes, [](const NodeSpeed& node) {
           return std::ranges::all_of(
               node.trials, [](const StoredResult* run) { return run->host.empty() && run->dated_by_file; });
         });
}

void record_findings(const Fleet& fleet, bool is_certain, const RunsByNode& runs, const Margins& margins,
                     Survey& survey) {
  for (const NodeSpeed& node : fleet.nodes) {
    // In a large and noisy fleet, some node is always a little behind.
    const bool far_behind = node.standing == Standing::kCannotTell && node.ratio < 1 - 3 * margins.tolerance;
    if (is_certain ? node.standing < Standing::kSlow && !far_behind : node.standing != Standing::kSlow) {
      continue;
    }
    NodeFinding finding{.standing = is_certain ? node.standing : Standing::kCannotTell,
                        .text = node.name + ": " + node.remark};
    if (node.standing != Standing::kFailed) {
      finding.text = formatted("{}: {} images/sec, {} against a typical node{}", node.name,
                               speed_text(node.images_per_second), percent_text(node.ratio),
                               !is_certain                        ? ", if these files are of nodes"
                               : node.standing == Standing::kSlow ? ""
                                                                  : ", which may be noise");
    }
    // One crash does not spoil the node's other runs.
    const bool crashed = !std::ranges::all_of(node.trials, &StoredResult::sound);
    for (const StoredResult* run : node.trials.empty() ? runs.at(node.name) : node.trials) {
      if ((!crashed || !run->sound()) && survey.findings[run].standing < finding.standing) {
        survey.findings[run] = finding;
      }
    }
  }
}

void survey_fleets(const StoredResults& results, const Margins& margins, Survey& survey) {
  std::vector<Fleet> fleets = find_outliers_among_like_machines(results, margins);
  RunsByNode runs;
  for (const Fleet& fleet : fleets) {
    for (const NodeSpeed& node : fleet.nodes) {
      runs[node.name].insert(runs[node.name].end(), node.trials.begin(), node.trials.end());
    }
  }
  const std::set<std::string> with_company = nodes_with_company(results);
  const bool all_sound = std::ranges::all_of(results, &StoredResult::sound);
  for (Fleet& fleet : fleets) {
    if (const bool is_certain = is_one_fleet(fleet, runs, with_company);
        is_certain || may_be_a_fleet(fleet)) {
      record_findings(fleet, is_certain, runs, margins, survey);
      // A dead node's damaged file is a case of its own.
      survey.fleet_fails |= is_certain && (!all_sound || worst_standing(fleet) >= Standing::kSlow);
      survey.fleets.push_back(std::move(fleet));
    }
  }
  std::ranges::stable_sort(survey.fleets, std::greater(),
                           [](const Fleet& fleet) { return worst_standing(fleet); });
}

void survey_histories(const StoredResults& results, const Margins& margins, Survey& survey) {
  survey.histories = trace_histories(results, margins);
  std::erase_if(survey.histories, [&](const History& history) {
    if (history.points.empty() || history.occasions < 4) {
      return true;
    }
    // A fleet that was measured on one day has no history.
    return !survey.fleets.empty() &&
           history.points.back().unix_seconds - history.points.front().unix_seconds <= 86400;
  });
  std::ranges::stable_partition(survey.histories, &History::eventful);
}

// `bad_fleets` has the verdict on each run's fleet, if any node of that is slow or failed.
SurveyedCase survey_case(CaseRuns runs, const Survey& survey,
                         const std::map<const StoredResult*, const std::string*>& bad_fleets) {
  SurveyedCase one{.reasons = failure_lines(runs.trials)};
  const bool own_failure = !one.reasons.empty();
  Standing worst = Standing::kNormal;
  std::set<std::string> said;
  for (const StoredResult* run : runs.trials) {
    if (const auto found = survey.findings.find(run); found != survey.findings.end()) {
      worst = std::max(worst, found->second.standing);
      if (said.insert(found->second.text).second) {
        one.reasons.push_back(found->second.text);
      }
    }
    for (const Warning& warning : run->warnings) {
      if (run->sound() && said.insert(warning.code).second) {
        one.notes.push_back("warning: " + warning.message);
      }
    }
  }
  if (runs.speed_group > 0) {
    one.notes.emplace_back(kSpeedGroupsRemark);
  }
  // A row for many nodes must not pass because the bad one is in another row, or in none.
  if (const auto fleet = bad_fleets.find(runs.trials.front());
      worst < Standing::kSlow && fleet != bad_fleets.end() &&
      group_by(runs.trials, &StoredResult::node).size() > 1) {
    worst = Standing::kFailed;
    one.reasons.push_back(*fleet->second);
  }
  if (worst == Standing::kFailed || !std::ranges::all_of(runs.trials, &StoredResult::sound)) {
    one.status = "failed";
  } else if (own_failure) {
    one.status = "missed threshold";
  } else if (worst != Standing::kNormal) {
    one.status = worst == Standing::kSlow ? "slow node" : "cannot tell";
  }
  one.runs = std::move(runs);
  return one;
}

}  // namespace

Survey survey_results(const StoredResults& results, const Margins& margins) {
  Survey survey;
  survey_fleets(results, margins, survey);
  survey_histories(results, margins, survey);
  std::vector<std::string> verdicts(survey.fleets.size());
  std::map<const StoredResult*, const std::string*> bad_fleets;
  for (size_t i = 0; i < survey.fleets.size() && worst_standing(survey.fleets[i]) >= Standing::kSlow; ++i) {
    verdicts[i] = "among the nodes of this case, " + outlier_verdict({survey.fleets[i]});
    for (const NodeSpeed& node : survey.fleets[i].nodes) {
      for (const StoredResult* run : node.trials) {
        bad_fleets[run] = &verdicts[i];
      }
    }
  }
  std::map<const StoredResult*, const History*> by_latest_run;
  for (const History& history : survey.histories) {
    if (history.eventful()) {
      by_latest_run[history.points.back().trials.front()] = &history;
    }
  }
  for (CaseRuns& runs : group_into_variants(as_trials(results))) {
    SurveyedCase& one = survey.cases.emplace_back(survey_case(std::move(runs), survey, bad_fleets));
    for (const StoredResult* run : one.runs.trials) {
      if (const auto history = by_latest_run.find(run); history != by_latest_run.end()) {
        one.notes.push_back("history: " + history_verdict(*history->second));
      }
    }
  }
  return survey;
}

TextTable case_table(const Survey& survey) {
  TextTable table{"lrrrrrl",
                  {{"Case", "Images/sec", "95% interval", "Runs", "Median step", "Peak memory", "Status"}}};
  for (const SurveyedCase& surveyed : survey.cases) {
    const CaseRuns& one = surveyed.runs;
    const Interval speed = typical_speed(one.trials);
    std::vector<double> steps;
    double memory = 0;
    for (const StoredResult* run : sound_trials(one.trials)) {
      memory = std::fmax(memory, run->peak_memory_bytes);
      if (const double step = run->step_percentile(0.5); !std::isnan(step)) {
        steps.push_back(step);
      }
    }
    table.rows.push_back(
        {one.name, speed_text(speed.value), range_text(speed, speed_text), runs_text(one.trials),
         steps.empty() ? "-" : speed_text(1000 * median_of(steps)) + " ms",
         memory > 0 && memory < 1e18 ? format_bytes(std::llround(memory)) : "-", surveyed.status});
  }
  return table;
}

std::vector<Remarks> case_remarks(const Survey& survey) {
  std::vector<Remarks> all;
  for (const SurveyedCase& one : survey.cases) {
    if (!one.reasons.empty() || !one.notes.empty()) {
      Remarks& remarks = all.emplace_back(Remarks{one.runs.name, one.reasons});
      remarks.lines.insert(remarks.lines.end(), one.notes.begin(), one.notes.end());
    }
  }
  return all;
}

}  // namespace cnnbench
