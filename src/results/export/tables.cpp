#include "results/export/tables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <map>
#include <set>

#include "base/mapped.h"
#include "base/text.h"

namespace cnnbench::results {
namespace {

std::string ratio_text(double ratio) {
  return std::isnan(ratio) ? "-" : ratio < 1e4 ? formatted("{:.3f}", ratio) : formatted("{:.1e}", ratio);
}

// The first few, and how many more.
std::string some_of(std::vector<std::string> names) {
  constexpr size_t kMostNamed = 8;
  const size_t count = names.size();
  names.resize(std::min(count, kMostNamed));
  return join(names, ", ") + (count > kMostNamed ? formatted(" and {} more", count - kMostNamed) : "");
}

}  // namespace

std::string speed_text(double images_per_second) {
  if (std::isnan(images_per_second)) {
    return "-";
  }
  if (images_per_second < 1 || images_per_second > 1e9) {
    return formatted("{:.3g}", images_per_second);
  }
  return formatted("{:.{}f}", images_per_second,
                   images_per_second < 100   ? 2
                   : images_per_second < 1e4 ? 1
                                             : 0);
}

std::string percent_text(double ratio) {
  // Adding 0 turns a negative zero into a positive one.
  return std::isnan(ratio) ? "-" : formatted("{:+.1f}%", std::round(1000 * (ratio - 1)) / 10 + 0.0);
}

std::string date_text(double unix_seconds) {
  if (!(std::abs(unix_seconds) < 1e11)) {  // a file may carry any time
    return "-";
  }
  const auto seconds = static_cast<std::time_t>(unix_seconds);
  std::tm time{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", gmtime_r(&seconds, &time))};
}

std::string counted(size_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string range_text(const Interval& interval, std::string (*text)(double)) {
  return std::isnan(interval.low) ? "-" : text(interval.low) + " to " + text(interval.high);
}

std::string runs_text(const Trials& trials) {
  const size_t usable = usable_trials(trials).size();
  return usable == trials.size() ? std::to_string(usable) : formatted("{} of {}", usable, trials.size());
}

report::TextTable comparison_table(const Comparison& comparison) {
  report::TextTable table{"lrrrrrl",
                          {{"Case", "Baseline", "Candidate", "Ratio", "95% interval", "Runs", "Verdict"}}};
  for (const CaseComparison& one : comparison.cases) {
    table.rows.push_back({one.name, speed_text(one.baseline_speed.value),
                          speed_text(one.candidate_speed.value), ratio_text(one.ratio.value),
                          range_text(one.ratio, ratio_text),
                          formatted("{}, {}{}", runs_text(one.baseline), runs_text(one.candidate),
                                    one.paired ? " paired" : ""),
                          std::string(name_of(one.change))});
  }
  return table;
}

report::TextTable fleet_table(const Fleet& fleet) {
  report::TextTable table{"lrrrl", {{"Node", "Images/sec", "Against typical", "Runs", "Standing"}}};
  for (const NodeSpeed& node : fleet.nodes) {
    table.rows.push_back({node.name, speed_text(node.images_per_second), percent_text(node.ratio),
                          runs_text(node.trials), std::string(name_of(node.status))});
  }
  return table;
}

report::TextTable period_table(const History& history) {
  report::TextTable table{"llrrrr", {{"From", "To", "Points", "Images/sec", "Change", "95% interval"}}};
  for (const Period& period : history.periods) {
    table.rows.push_back({date_text(history.points[period.first].unix_seconds),
                          date_text(history.points[period.end - 1].unix_seconds),
                          std::to_string(period.end - period.first), speed_text(period.images_per_second),
                          percent_text(period.ratio.value), range_text(period.ratio, percent_text)});
  }
  return table;
}

std::vector<std::string> failure_lines(const Trials& trials) {
  std::vector<std::string> lines;
  for (const CaseRuns& alike : group_by(trials, &StoredResult::failure)) {
    std::vector<std::string> runs;
    for (const StoredResult* run : alike.trials) {
      const std::string trial = formatted("{} trial {}", run->trial.unit, run->trial.number);
      runs.emplace_back(run->trial.number > 0 ? trim(trial) : run->source);
    }
    if (!alike.name.empty()) {
      lines.push_back(some_of(runs) + ": " + alike.name);
    }
  }
  return lines;
}

std::vector<std::string> difference_lines(const std::vector<Difference>& differences) {
  std::vector<std::string> lines;
  std::map<std::string, std::vector<std::string>> one_sided;
  for (const Difference& one : differences) {
    if (one.before == "unknown") {
      one_sided["unknown before"].push_back(one.name + " " + one.after);
    } else if (one.after == "unknown") {
      one_sided["unknown after"].push_back(one.name + " " + one.before);
    } else {
      lines.push_back(one.kind + " differs, " + describe(one));
    }
  }
  for (const auto& [side, facts] : one_sided) {
    lines.push_back(side + ": " + join(facts, "; "));
  }
  return lines;
}

std::vector<Remarks> comparison_remarks(const Comparison& comparison) {
  std::vector<Remarks> all;
  std::map<std::string, size_t> uses;
  size_t compared = 0;
  for (const CaseComparison& one : comparison.cases) {
    Remarks& remarks = all.emplace_back(Remarks{one.name, difference_lines(one.differences)});
    remarks.lines.insert(remarks.lines.end(), one.remarks.begin(), one.remarks.end());
    if (!std::isnan(one.ratio.value)) {
      ++compared;
      for (const std::string& line : remarks.lines) {
        ++uses[line];
      }
    }
  }
  Remarks shared{.subject = "Every case that was compared"};
  for (Remarks& remarks : all) {
    std::erase_if(remarks.lines, [&](const std::string& line) {
      const bool is_shared = compared > 1 && uses[line] == compared;
      if (is_shared && std::ranges::count(shared.lines, line) == 0) {
        shared.lines.push_back(line);
      }
      return is_shared;
    });
  }
  all.insert(all.begin(), shared);
  std::erase_if(all, [](const Remarks& remarks) { return remarks.lines.empty(); });
  return all;
}

std::vector<Remarks> fleet_remarks(const Fleet& fleet) {
  std::vector<Remarks> all;
  for (const NodeSpeed& node : fleet.nodes) {
    Remarks remarks{node.differences.empty() ? node.name : "From a typical node to " + node.name,
                    difference_lines(node.differences)};
    if (!node.remark.empty()) {
      remarks.lines.insert(remarks.lines.begin(), node.remark);
    }
    if (const auto disturbed = std::ranges::count_if(node.trials, &StoredResult::disturbed); disturbed > 0) {
      remarks.lines.push_back(
          formatted("{} of its {} disturbed, so it may be faster than it shows", disturbed,
                    counted(node.trials.size(), "run") + (disturbed == 1 ? " was" : " were")));
    }
    if (node.status == NodeStatus::kSlow && !representative(node.trials).explanation.summary.empty()) {
      const StoredExplanation& why = representative(node.trials).explanation;
      remarks.lines.push_back("its own verdict: " + why.summary +
                              (why.findings.empty() ? "" : ". " + why.findings.front().evidence));
    }
    if (!remarks.lines.empty()) {
      all.push_back(std::move(remarks));
    }
  }
  return all;
}

std::vector<Remarks> history_remarks(const History& history) {
  std::vector<Remarks> all;
  for (size_t i = 1; i < history.periods.size(); ++i) {
    const Period& period = history.periods[i];
    Remarks& remarks =
        all.emplace_back(Remarks{formatted("{} from {} on, after {}", percent_text(period.ratio.value),
                                           history.points[period.first].trials.front()->source,
                                           history.points[period.first - 1].trials.front()->source),
                                 difference_lines(period.differences)});
    if (remarks.lines.empty()) {
      remarks.lines.emplace_back("no recorded configuration, hardware or software changed there");
    }
  }
  if (!history.failed.empty()) {
    std::vector<std::string> lines;
    for (const CaseRuns& alike : group_by(history.failed, &StoredResult::failure)) {
      lines.push_back(some_of(mapped(alike.trials, &StoredResult::source)) + ": " + alike.name);
    }
    all.push_back({"Failed runs", std::move(lines)});
  }
  if (const auto undated = std::ranges::count_if(
          history.points, [](const HistoryPoint& point) { return point.trials.front()->dated_by_file; });
      undated > 0) {
    all.push_back(
        {"Dates",
         {formatted("for {}, the date is only when the file was last changed", counted(undated, "point"))}});
  }
  return all;
}

std::string fleet_summary(const Fleet& fleet) {
  const double typical = fleet.typical_images_per_second;
  return counted(fleet.nodes.size(), "node") +
         (std::isnan(typical) ? "" : ", typically " + speed_text(typical) + " images/sec");
}

std::string comparison_verdict(const Comparison& comparison) {
  std::string details;
  if (comparison.cases.size() > 1) {
    std::map<Change, size_t, std::greater<>> counts;
    for (const CaseComparison& one : comparison.cases) {
      ++counts[one.change];
    }
    for (const auto& [change, count] : counts) {
      details += formatted("{} {}, ", count, name_of(change));
    }
  } else if (!comparison.cases.empty() && !std::isnan(comparison.cases.front().ratio.value)) {
    const Interval& ratio = comparison.cases.front().ratio;
    details = formatted("{}, 95% interval {}, ", percent_text(ratio.value), range_text(ratio, percent_text));
  }
  const bool unlike = std::ranges::any_of(comparison.cases, [](const CaseComparison& one) {
    const auto batch = [](const Trials& side) {
      return key_of(representative(side), {"batch_size", "global_batch_size"});
    };
    return !std::isnan(one.ratio.value) && (one.other_work || batch(one.baseline) != batch(one.candidate));
  });
  std::set<std::string> slow_nodes;
  for (const CaseComparison& one : comparison.cases) {
    if (one.change == Change::kSlower) {
      slow_nodes.insert(one.slow_nodes.begin(), one.slow_nodes.end());
    }
  }
  return formatted(
      "{} ({}tolerance {:g}%){}{}", name_of(comparison.overall()), details,
      100 * comparison.margins.tolerance, unlike ? ", between runs that did unlike work" : "",
      slow_nodes.empty() ? "" : ", with a slowdown on " + some_of({slow_nodes.begin(), slow_nodes.end()}));
}

std::string outlier_verdict(const std::vector<Fleet>& fleets) {
  std::map<NodeStatus, std::vector<std::string>, std::greater<>> named;
  std::set<std::pair<NodeStatus, std::string>> seen;
  std::set<std::string> nodes;
  std::set<std::string> disturbed;
  for (const Fleet& fleet : fleets) {
    for (const NodeSpeed& node : fleet.nodes) {
      nodes.insert(node.name);
      if (std::ranges::any_of(node.trials, &StoredResult::disturbed)) {
        disturbed.insert(node.name);
      }
      if (node.status != NodeStatus::kNormal && seen.emplace(node.status, node.name).second) {
        const bool by_speed = node.status == NodeStatus::kSlow || node.status == NodeStatus::kFast;
        named[node.status].push_back(node.name + (by_speed ? " (" + percent_text(node.ratio) + ")" : ""));
      }
    }
  }
  std::vector<std::string> parts = mapped(named, [](const auto& group) {
    return formatted("{}: {}", name_of(group.first), some_of(group.second));
  });
  if (parts.empty()) {
    parts.push_back("no outlier among " + counted(nodes.size(), "node"));
  }
  if (!disturbed.empty()) {
    parts.push_back("runs were disturbed on " + counted(disturbed.size(), "node"));
  }
  return join(parts, "; ");
}

std::string history_verdict(const History& history) {
  const auto disturbed = std::ranges::count_if(
      history.points, [](const HistoryPoint& point) { return point.trials.front()->disturbed(); });
  const bool spotless = history.failed.empty() && disturbed == 0;
  std::string text = (history.points.size() < 4 ? "too short to show a change, with "
                      : spotless                ? "steady over "
                                                : "no change of speed in ") +
                     counted(history.points.size(), "point");
  if (history.periods.size() > 1) {
    const Period& last = history.periods.back();
    text = formatted("{} since {} ({})", last.ratio.value < 1 ? "slower" : "faster",
                     date_text(history.points[last.first].unix_seconds), percent_text(last.ratio.value));
  }
  if (!std::isnan(history.latest_ratio)) {
    text += formatted(", but the latest point stands out ({})", percent_text(history.latest_ratio));
  }
  if (disturbed > 0) {
    text += formatted("; disturbed runs in {}", counted(disturbed, "point"));
  }
  if (history.failed.empty()) {
    return text;
  }
  return formatted(
      "failed {} of {}{}{}", history.failed_points, counted(history.occasions, "time"),
      std::isnan(history.failing_since) ? "" : ", and every time since " + date_text(history.failing_since),
      history.points.empty() ? "" : "; otherwise " + text);
}

}  // namespace cnnbench::results
