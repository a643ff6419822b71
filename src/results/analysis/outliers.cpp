#include "results/analysis/outliers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "results/analysis/comparison.h"
#include "results/analysis/node_checks.h"

namespace cnnbench {
namespace {

// `one_host` is said of all cases together, so that a node has one name in all of them.
std::vector<CaseRuns> group_by_node(const Trials& trials, bool one_host) {
  const auto host = [](const StoredResult& run) { return run.host; };
  const Trials sound = sound_trials(trials);
  if (std::ranges::any_of(trials, [](const StoredResult* run) { return !run->trial.unit.empty(); })) {
    return group_by(trials, [&](const StoredResult& run) {
      const bool says_host = one_host || run.host.empty() || run.trial.unit.starts_with(run.host);
      return run.trial.unit.empty() ? run.source
             : says_host            ? run.trial.unit
                                    : run.host + " " + run.trial.unit;
    });
  }
  // A suite's own folders name cases and trials, and no node.
  const auto folder = [](const StoredResult& run) {
    const std::filesystem::path suite = suite_folder_of(run);
    return (suite.empty() ? run.file.parent_path() : suite).string();
  };
  if (!one_host && std::ranges::any_of(trials, [](const StoredResult* run) { return !run->host.empty(); })) {
    // A trial that crashed names no host, but those in its folder do.
    std::map<std::string, std::string> hosts;
    for (const CaseRuns& neighbours : group_by(sound, folder)) {
      if (group_by(neighbours.trials, host).size() == 1) {
        hosts[neighbours.name] = neighbours.trials.front()->host;
      }
    }
    return group_by(trials, [&](const StoredResult& run) {
      const std::string& name = run.host.empty() ? hosts[folder(run)] : run.host;
      return !name.empty() ? name : run.trial.number > 0 ? folder(run) : run.source;
    });
  }
  if (group_by(sound, &StoredResult::label).size() > 1) {
    return group_by(trials,
                    [](const StoredResult& run) { return run.label.empty() ? run.source : run.label; });
  }
  if (std::vector<CaseRuns> folders = group_by(trials, folder);
      folders.size() > 1 || trials.front()->trial.number > 0) {
    return folders;
  }
  return group_by(trials, [&](const StoredResult& run) {
    return trials.size() == 1 && !run.host.empty() ? run.host : run.source;
  });
}

// What is known of the noise in one node's figure before nodes are set against each other.
Estimate noise_of_a_node(const std::vector<NodeSpeed*>& nodes, const Margins& margins) {
  constexpr double kMostWeight = 10;  // in nodes, so that the spread of a large fleet decides
  double weighted = 0;
  double freedom = 0;
  for (const NodeSpeed* node : nodes) {
    if (const Trials runs = distinct_runs(sound_trials(node->trials)); runs.size() > 1) {
      const Estimate speed = estimate_of(log_speeds(runs));
      weighted += speed.variance * speed.freedom;
      freedom += speed.freedom;
    }
  }
  if (freedom < 2) {
    return {.variance = margins.run_noise * margins.run_noise, .freedom = 1};
  }
  return {.variance = weighted / freedom, .freedom = std::min(freedom, kMostWeight)};
}

// Of the logarithm of its speed. A node whose own trials scatter widely may only have been disturbed.
double own_variance(const NodeSpeed& node) {
  const Trials runs = sound_trials(node.trials);
  return runs.size() > 1 ? estimate_of(log_speeds(runs)).variance : 0;
}

// With no majority to go by, the faster is the standard.
void judge_two(NodeSpeed& slower, const NodeSpeed& faster, const Margins& margins) {
  const Change change =
      compare_trials(sound_trials(faster.trials), sound_trials(slower.trials), margins).change;
  if (change == Change::kSlower) {
    slower.standing = Standing::kSlow;
  } else if (!margins.tolerates(slower.images_per_second / faster.images_per_second)) {
    slower.standing = Standing::kCannotTell;
  }
}

// Sets suspects aside first, so that several bad nodes do not hide each other.
void judge_many(const std::vector<NodeSpeed*>& nodes, const Margins& margins) {
  std::vector<double> speeds;
  speeds.reserve(nodes.size());
  for (const NodeSpeed* node : nodes) {
    speeds.push_back(std::log(node->images_per_second));
  }
  // Faults slow a node down, so of two in the middle the faster is the likelier to be sound.
  const double middle = speeds[speeds.size() / 2];
  std::vector<double> distances;
  distances.reserve(speeds.size());
  for (const double speed : speeds) {
    distances.push_back(std::abs(speed - middle));
  }
  std::ranges::sort(distances);
  const double reach = 4.5 * distances[(distances.size() - 1) / 2];  // three standard deviations
  // The spread of a few nodes excuses nothing, and that of many not everything.
  const double most_behind = nodes.size() < 8 ? 0 : 0.2;
  const auto is_suspect = [&](double speed) {
    return (speed - middle > reach || middle - speed > std::min(reach, most_behind)) &&
           !margins.tolerates(std::exp(speed - middle));
  };
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const double speed : speeds) {
    if (!is_suspect(speed)) {
      count += 1;
      sum += speed - middle;
      squares += (speed - middle) * (speed - middle);
    }
  }
  const Estimate noise = noise_of_a_node(nodes, margins);
  const double freedom = count - 1 + noise.freedom;
  const double variance =
      (std::max(0.0, squares - sum * sum / count) + noise.variance * noise.freedom) / freedom;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_suspect(speeds[i])) {
      continue;
    }
    const Estimate distance{.centre = speeds[i] - middle - sum / count,
                            .variance = std::max(variance, own_variance(*nodes[i])) + variance / count,
                            .freedom = freedom};
    if (distance.p_value() * static_cast<double>(nodes.size()) < kFalseAlarmRate) {
      nodes[i]->standing = distance.centre < 0 ? Standing::kSlow : Standing::kFast;
    } else if (distance.centre < 0) {
      nodes[i]->standing = Standing::kCannotTell;
    }
  }
}

// The nodes that show the median to be slow, if any do. They have its processor, and nothing makes a machine
// faster than it was built to be. All are sorted from the slowest.
std::vector<NodeSpeed*> find_leaders(const std::vector<NodeSpeed*>& alike, double typical,
                                     const Estimate& noise, const Margins& margins) {
  const auto lead_of = [&](const std::vector<NodeSpeed*>& group) {
    return group[(group.size() - 1) / 2]->images_per_second / typical;
  };
  const auto leads_by = [&](const std::vector<NodeSpeed*>& group, double tolerances) {
    return !group.empty() && 1 / lead_of(group) < 1 - tolerances * margins.tolerance;
  };
  std::vector<NodeSpeed*> fast = alike;
  std::erase_if(fast, [](const NodeSpeed* node) { return node->standing != Standing::kFast; });
  // A few lucky chips are a little ahead in any large fleet.
  if (leads_by(fast, fast.size() > 1 && 10 * fast.size() >= alike.size() ? 1 : 2)) {
    return fast;
  }
  // Where the slow ones differ among themselves, their spread keeps the sound ones from standing out.
  std::vector<NodeSpeed*> fifth(alike.end() - std::ssize(alike) / 5, alike.end());
  if (leads_by(fifth, 2) && std::log(lead_of(fifth)) > 3 * std::sqrt(noise.variance)) {
    return fifth;
  }
  return {};
}

// Judges the nodes again, against the leaders, if most are slow. Returns the node that sets the standard.
const NodeSpeed* expose_slow_majority(const std::vector<NodeSpeed*>& nodes, const Margins& margins) {
  const NodeSpeed* median = nodes[nodes.size() / 2];
  const std::string processor = representative(median->trials).processor();
  std::vector<NodeSpeed*> alike = nodes;
  std::erase_if(alike,
                [&](const NodeSpeed* node) { return representative(node->trials).processor() != processor; });
  const Estimate noise = noise_of_a_node(nodes, margins);
  const std::vector<NodeSpeed*> leaders = find_leaders(alike, median->images_per_second, noise, margins);
  if (leaders.empty()) {
    return median;
  }
  const NodeSpeed* standard = leaders[(leaders.size() - 1) / 2];
  const bool one_run = leaders.size() == 1 && sound_trials(standard->trials).size() == 1;
  for (NodeSpeed* node : alike) {
    const double ratio = node->images_per_second / standard->images_per_second;
    if (ratio >= 1 - margins.tolerance) {
      node->standing = margins.tolerates(ratio) ? Standing::kNormal : node->standing;
    } else if (node->standing != Standing::kSlow) {
      const bool clear = -std::log(ratio) > 2 * std::sqrt(std::max(noise.variance, own_variance(*node)));
      node->standing = clear && !one_run ? Standing::kSlow : Standing::kCannotTell;
    }
  }
  return standard;
}

Fleet judge_fleet(const CaseRuns& runs, bool one_host, const Margins& margins) {
  Fleet fleet{.case_name = runs.name};
  for (CaseRuns& node : group_by_node(runs.trials, one_host)) {
    const double speed = typical_speed(node.trials).value;
    fleet.nodes.push_back({.name = node.name, .trials = std::move(node.trials), .images_per_second = speed});
  }
  std::ranges::stable_sort(fleet.nodes, {}, [](const NodeSpeed& node) {
    return std::isnan(node.images_per_second) ? 0 : node.images_per_second;
  });
  std::vector<NodeSpeed*> timed;
  for (NodeSpeed& node : fleet.nodes) {
    if (!std::isnan(node.images_per_second)) {
      timed.push_back(&node);
    }
  }
  const NodeSpeed* standard = timed.empty() ? nullptr : timed.back();
  if (timed.size() == 1) {
    timed[0]->standing = Standing::kCannotTell;
  } else if (timed.size() == 2) {
    judge_two(*timed[0], *timed[1], margins);
  } else if (!timed.empty()) {
    judge_many(timed, margins);
    standard = expose_slow_majority(timed, margins);
  }
  fleet.typical_images_per_second = standard == nullptr ? kNoFigure : standard->images_per_second;
  check_hardware(fleet);
  check_checksums(fleet);
  for (NodeSpeed& node : fleet.nodes) {
    node.ratio = node.images_per_second / fleet.typical_images_per_second;
    if (const auto bad = std::ranges::find_if_not(node.trials, &StoredResult::sound);
        bad != node.trials.end()) {
      fail_node(node, (*bad)->fault);
    } else if (node.standing == Standing::kCannotTell) {
      node.remark = timed.size() == 1 ? "no other node has a speed for this case"
                                      : "it is behind, but that may be noise; run more trials";
    }
    if (node.standing != Standing::kNormal && standard != nullptr && standard != &node) {
      node.differences = differences_between(standard->trials, node.trials);
      std::erase_if(node.differences,
                    [](const Difference& one) { return one.name == "hostname" || one.name == "label"; });
    }
  }
  return fleet;
}

std::vector<Fleet> judge_fleets(const StoredResults& results, const Margins& margins,
                                bool only_like_machines) {
  const Trials all = as_trials(results);
  std::vector<CaseRuns> hosts = group_by(all, &StoredResult::host);
  std::erase_if(hosts, [](const CaseRuns& host) { return host.name.empty(); });
  std::vector<Fleet> fleets;
  for (const CaseRuns& work : group_by_work(all)) {
    std::vector<CaseRuns> kinds = split_by(
        work.trials, [&](const StoredResult& run) { return only_like_machines ? run.processor() : ""; });
    for (CaseRuns& kind : kinds) {
      kind.name = work.name + (kinds.size() > 1 && !kind.name.empty() ? " on " + kind.name : "");
      fleets.push_back(judge_fleet(kind, hosts.size() < 2, margins));
    }
  }
  add_missing_nodes(fleets, only_like_machines);
  for (Fleet& fleet : fleets) {
    std::ranges::stable_partition(fleet.nodes,
                                  [](const NodeSpeed& node) { return node.standing == Standing::kFailed; });
  }
  return fleets;
}

}  // namespace

std::string_view name_of(Standing standing) {
  constexpr std::array kNames = {"normal", "fast", "cannot tell", "slow", "failed"};
  return kNames.at(static_cast<size_t>(standing));
}

std::vector<Fleet> find_outliers(const StoredResults& results, const Margins& margins) {
  return judge_fleets(results, margins, /*only_like_machines=*/false);
}

std::vector<Fleet> find_outliers_among_like_machines(const StoredResults& results, const Margins& margins) {
  return judge_fleets(results, margins, /*only_like_machines=*/true);
}

Standing worst_standing(const Fleet& fleet) {
  return fleet.nodes.empty() ? Standing::kNormal
                             : std::ranges::max_element(fleet.nodes, {}, &NodeSpeed::standing)->standing;
}

Standing worst_standing(const std::vector<Fleet>& fleets) {
  Standing worst = Standing::kNormal;
  for (const Fleet& fleet : fleets) {
    worst = std::max(worst, worst_standing(fleet));
  }
  return worst;
}

}  // namespace cnnbench
