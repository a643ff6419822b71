#include "results/export/summary.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/statistics.h"
#include "base/text.h"

namespace cnnbench::results {
namespace {

using RunsByNode = std::map<std::string, Trials>;

// The nodes that ran within hours of another node. That leaves out build machines that each ran on a night of
// their own, which form a history, and a suite that was resumed on another host.
std::set<std::string> nodes_measured_together(const StoredResults& results) {
  constexpr double kLongestPause = 12 * 3600;
  Trials runs = trials_where(as_trials(results), [](const StoredResult& run) { return !run.node().empty(); });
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
bool is_one_fleet(const Fleet& fleet, const RunsByNode& runs, const std::set<std::string>& peers) {
  std::set<std::string> together;  // two folders of one host are one machine
  std::set<std::string> sizes;
  for (const NodeSpeed& node : fleet.nodes) {
    const StoredResult& run = representative(node.trials.empty() ? runs.at(node.name) : node.trials);
    if (peers.contains(run.node()) || (run.node().empty() && !run.usable())) {
      together.insert(run.node().empty() ? node.name : run.node());
    }
    sizes.insert(run.trial.unit.empty() ? run.fact("logical_cpus") : "");
  }
  // No two of one size: somebody is choosing among a cloud's machines.
  const bool all_differ = sizes.size() == fleet.nodes.size() && !sizes.contains("");
  return !peers.empty() && together.size() > 1 && 2 * together.size() >= fleet.nodes.size() && !all_differ;
}

// Logs that name neither a host nor a time may be of nodes, or of anything else.
bool may_be_a_fleet(const Fleet& fleet) {
  return fleet.nodes.size() > 2 &&
         std::ranges::count(fleet.nodes, NodeStatus::kSlow, &NodeSpeed::status) > 0 &&
         std::ranges::all_of(fleet.nodes, [](const NodeSpeed& node) {
           return std::ranges::all_of(
               node.trials, [](const StoredResult* run) { return run->host.empty() && run->dated_by_file; });
         });
}

void record_findings(const Fleet& fleet, bool is_certain, const RunsByNode& runs, ResultSummary& summary) {
  for (const NodeSpeed& node : fleet.nodes) {
    // In a large and noisy fleet, some node is always a little behind.
    const bool far_behind =
        node.status == NodeStatus::kCannotTell && node.ratio < 1 - 3 * summary.margins.tolerance;
    if (is_certain ? node.status < NodeStatus::kSlow && !far_behind : node.status != NodeStatus::kSlow) {
      continue;
    }
    NodeFinding finding{.status = is_certain ? node.status : NodeStatus::kCannotTell,
                        .text = node.name + ": " + node.remark};
    if (node.status != NodeStatus::kFailed) {
      finding.text = formatted("{}: {} images/sec, {} against a typical node{}", node.name,
                               speed_text(node.images_per_second), percent_text(node.ratio),
                               !is_certain                        ? ", if these files are of nodes"
                               : node.status == NodeStatus::kSlow ? ""
                                                                  : ", which may be noise");
    }
    // One crash does not spoil the node's other runs.
    const bool crashed = !all_usable(node.trials);
    for (const StoredResult* run : node.trials.empty() ? runs.at(node.name) : node.trials) {
      if ((!crashed || !run->usable()) && summary.findings[run].status < finding.status) {
        summary.findings[run] = finding;
      }
    }
  }
}

void add_fleets(ResultSummary& summary) {
  std::vector<Fleet> fleets = find_outliers(summary.results, summary.margins, /*only_like_machines=*/true);
  RunsByNode runs;
  for (const Fleet& fleet : fleets) {
    for (const NodeSpeed& node : fleet.nodes) {
      runs[node.name].insert(runs[node.name].end(), node.trials.begin(), node.trials.end());
    }
  }
  const std::set<std::string> peers = nodes_measured_together(summary.results);
  const bool none_failed = std::ranges::all_of(summary.results, &StoredResult::usable);
  for (Fleet& fleet : fleets) {
    if (const bool is_certain = is_one_fleet(fleet, runs, peers); is_certain || may_be_a_fleet(fleet)) {
      record_findings(fleet, is_certain, runs, summary);
      // A dead node's damaged file is a case of its own.
      summary.fleet_fails |= is_certain && (!none_failed || worst_status(fleet) >= NodeStatus::kSlow);
      summary.fleets.push_back(std::move(fleet));
    }
  }
  std::ranges::stable_sort(summary.fleets, std::greater(),
                           [](const Fleet& fleet) { return worst_status(fleet); });
}

void add_histories(ResultSummary& summary) {
  summary.histories = trace_histories(summary.results, summary.margins);
  std::erase_if(summary.histories, [&](const History& history) {
    if (history.points.empty() || history.occasions < 4) {
      return true;
    }
    // A fleet that was measured on one day has no history.
    return !summary.fleets.empty() &&
           history.points.back().unix_seconds - history.points.front().unix_seconds <= 86400;
  });
  std::ranges::stable_partition(summary.histories, &History::eventful);
}

// `bad_fleets` has the verdict on each run's fleet, if any node of that is slow or failed.
CaseSummary summarize_case(CaseRuns runs, const ResultSummary& summary,
                           const std::map<const StoredResult*, const std::string*>& bad_fleets) {
  CaseSummary one{.reasons = failure_lines(runs.trials)};
  const bool own_failure = !one.reasons.empty();
  NodeStatus worst = NodeStatus::kNormal;
  std::set<std::string> said;
  for (const StoredResult* run : runs.trials) {
    if (const auto found = summary.findings.find(run); found != summary.findings.end()) {
      worst = std::max(worst, found->second.status);
      if (said.insert(found->second.text).second) {
        one.reasons.push_back(found->second.text);
      }
    }
    for (const measure::Warning& warning : run->warnings) {
      if (run->usable() && said.insert(warning.code).second) {
        one.notes.push_back("warning: " + warning.message);
      }
    }
  }
  if (runs.speed_group > 0) {
    one.notes.emplace_back(kSpeedGroupsRemark);
  }
  // A row for many nodes must not pass because the bad one is in another row, or in none.
  if (const auto fleet = bad_fleets.find(runs.trials.front());
      worst < NodeStatus::kSlow && fleet != bad_fleets.end() &&
      group_by(runs.trials, &StoredResult::node).size() > 1) {
    worst = NodeStatus::kFailed;
    one.reasons.push_back(*fleet->second);
  }
  if (worst == NodeStatus::kFailed || !all_usable(runs.trials)) {
    one.status = "failed";
  } else if (own_failure) {
    one.status = "missed threshold";
  } else if (worst != NodeStatus::kNormal) {
    one.status = worst == NodeStatus::kSlow ? "slow node" : "cannot tell";
  }
  one.runs = std::move(runs);
  return one;
}

}  // namespace

ResultSummary summarize_results(const StoredResults& results, const Margins& margins) {
  ResultSummary summary{.results = results, .margins = margins};
  add_fleets(summary);
  add_histories(summary);
  std::vector<std::string> verdicts(summary.fleets.size());
  std::map<const StoredResult*, const std::string*> bad_fleets;
  for (size_t i = 0; i < summary.fleets.size() && worst_status(summary.fleets[i]) >= NodeStatus::kSlow; ++i) {
    verdicts[i] = "among the nodes of this case, " + outlier_verdict({summary.fleets[i]});
    for (const NodeSpeed& node : summary.fleets[i].nodes) {
      for (const StoredResult* run : node.trials) {
        bad_fleets[run] = &verdicts[i];
      }
    }
  }
  std::map<const StoredResult*, const History*> by_latest_run;
  for (const History& history : summary.histories) {
    if (history.eventful()) {
      by_latest_run[history.points.back().trials.front()] = &history;
    }
  }
  for (CaseRuns& runs : group_into_variants(as_trials(results))) {
    CaseSummary& one = summary.cases.emplace_back(summarize_case(std::move(runs), summary, bad_fleets));
    for (const StoredResult* run : one.runs.trials) {
      if (const auto history = by_latest_run.find(run); history != by_latest_run.end()) {
        one.notes.push_back("history: " + history_verdict(*history->second));
      }
    }
  }
  return summary;
}

report::TextTable case_table(const ResultSummary& summary) {
  report::TextTable table{
      "lrrrrrl", {{"Case", "Images/sec", "95% interval", "Runs", "Median step", "Peak memory", "Status"}}};
  for (const CaseSummary& row : summary.cases) {
    const CaseRuns& one = row.runs;
    const Interval speed = typical_speed(one.trials);
    std::vector<double> steps;
    double memory = 0;
    for (const StoredResult* run : usable_trials(one.trials)) {
      memory = std::fmax(memory, run->peak_memory_bytes);
      if (const double step = run->step_percentile(0.5); !std::isnan(step)) {
        steps.push_back(step);
      }
    }
    table.rows.push_back(
        {one.name, speed_text(speed.value), range_text(speed, speed_text), runs_text(one.trials),
         steps.empty() ? "-" : speed_text(1000 * median(steps)) + " ms",
         memory > 0 && memory < 1e18 ? format_bytes(std::llround(memory)) : "-", row.status});
  }
  return table;
}

std::vector<Remarks> case_remarks(const ResultSummary& summary) {
  std::vector<Remarks> all;
  for (const CaseSummary& one : summary.cases) {
    if (!one.reasons.empty() || !one.notes.empty()) {
      Remarks& remarks = all.emplace_back(Remarks{one.runs.name, one.reasons});
      remarks.lines.insert(remarks.lines.end(), one.notes.begin(), one.notes.end());
    }
  }
  return all;
}

}  // namespace cnnbench::results
