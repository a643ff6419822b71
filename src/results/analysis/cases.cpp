#include "results/analysis/cases.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/mapped.h"
#include "base/text.h"

namespace cnnbench::results {
namespace {

// Two suites may use one name for unlike work. A trial that crashed has only that name, so it goes with the
// trials beside it, or else with any of the name.
std::vector<CaseRuns> group_by_name_and_configuration(const Trials& trials) {
  const auto with_neighbours = [](const StoredResult& run) {
    return run.trial.case_name + "\n" + run.file.parent_path().parent_path().string();
  };
  std::map<std::string, const StoredResult*> known;
  for (const StoredResult* run : trials) {
    if (!run->configuration.empty() && !run->trial.case_name.empty()) {
      known.try_emplace(with_neighbours(*run), run);
      known.try_emplace(run->trial.case_name, run);
    }
  }
  return group_by(trials, [&](const StoredResult& run) {
    const std::string& name = run.trial.case_name;
    if (name.empty()) {
      return is_blank_failure(run) ? "blank\n" + run.source : configuration_key(run);
    }
    const bool borrows = run.configuration.empty() && known.contains(name);
    return "named\n" + name + "\n" +
           configuration_key(
               borrows ? *known.at(known.contains(with_neighbours(run)) ? with_neighbours(run) : name) : run);
  });
}

std::string short_name(const StoredResult& result) {
  if (!result.trial.case_name.empty()) {
    return result.trial.case_name;
  }
  if (is_blank_failure(result)) {
    return result.source;
  }
  std::string name = result.fact("model").empty() ? "unknown model" : result.fact("model");
  if (const std::string mode = result.fact("mode"); !mode.empty() && mode != "training") {
    name += " " + mode;
  }
  if (result.batch_size > 0) {
    name += formatted(", batch {}", result.batch_size);
  }
  return result.replicas > 1 ? formatted("{} x {}", name, result.replicas) : name;
}

// Takes one run of each group. Returns a suffix for each name, of the fewest `facts` that tell the groups
// apart.
std::vector<std::string> distinguishing_suffixes(const Trials& groups,
                                                 const std::vector<std::string>& facts) {
  const auto describe = [](const StoredResult& run, const std::string& fact) -> std::string {
    if (fact == "processor") {
      return " on " + (run.processor().empty() ? "unknown hardware" : run.processor());
    }
    const std::string value = run.fact(fact);
    const bool needs_no_name = fact == "engine" || fact == "precision" || fact == "dataset";
    return value.empty() ? "" : ", " + (needs_no_name ? value : value == "given" ? fact : fact + "=" + value);
  };
  std::vector<std::string> suffixes(groups.size());
  size_t distinct = 1;
  for (const std::string& fact : facts) {
    std::vector<std::string> longer = suffixes;
    for (size_t i = 0; i < groups.size(); ++i) {
      longer[i] += describe(*groups[i], fact);
    }
    if (const size_t count = std::set(longer.begin(), longer.end()).size(); count > distinct) {
      distinct = count;
      suffixes = std::move(longer);
    }
  }
  return suffixes;
}

// Lengthens the names of cases that share one.
void tell_apart(const std::vector<CaseRuns*>& same_named) {
  Trials runs;
  std::set<std::string> others;
  for (const CaseRuns* one : same_named) {
    for (const auto& entry : runs.emplace_back(&representative(one->trials))->configuration) {
      others.insert(entry.first);
    }
  }
  std::vector<std::string> facts = {"engine", "precision", "dataset", "input"};
  facts.insert(facts.end(), others.rbegin(), others.rend());
  facts.emplace_back("network_digest");
  const std::vector<std::string> suffixes = distinguishing_suffixes(runs, facts);
  for (size_t i = 0; i < same_named.size(); ++i) {
    same_named[i]->name += suffixes[i];
  }
}

// A log without an echoed command does not tell fp16 from fp32, nor XLA from none.
std::vector<CaseRuns> split_by_speed(const Trials& trials) {
  // A paste that names no model may be of several networks.
  const bool is_bare_paste = std::ranges::all_of(trials, [&](const StoredResult* run) {
    return run->fact("model").empty() && run->trial.case_name.empty() && !run->step_numbers.empty() &&
           run->file == trials.front()->file && run->host == trials.front()->host;
  });
  const double wide_gap = is_bare_paste ? 1.1 : 1.5;
  constexpr double kNarrowGap = 1.2;  // counts only between two groups that are each much tighter
  Trials logs = usable_trials(trials);
  if (logs.size() < 2 || !std::ranges::all_of(logs, [](const StoredResult* run) {
        return run->imported && run->fact("precision").empty();
      })) {
    return {{.trials = trials}};
  }
  std::ranges::sort(logs, {}, &StoredResult::images_per_second);
  const auto ratio = [&](size_t high, size_t low) {
    return logs[high]->images_per_second / logs[low]->images_per_second;
  };
  std::vector<size_t> gaps = {0};
  for (size_t i = 1; i < logs.size(); ++i) {
    if (ratio(i, i - 1) >= std::min(kNarrowGap, wide_gap)) {
      gaps.push_back(i);
    }
  }
  gaps.push_back(logs.size());
  std::vector<size_t> starts = {0};
  for (size_t i = 1; i + 1 < gaps.size(); ++i) {
    const size_t at = gaps[i];
    const double width = std::max(ratio(at - 1, gaps[i - 1]), ratio(gaps[i + 1] - 1, at));
    const bool tight = at - gaps[i - 1] > 1 && gaps[i + 1] - at > 1 && ratio(at, at - 1) > std::pow(width, 3);
    if (tight || ratio(at, at - 1) >= wide_gap) {
      starts.push_back(at);
    }
  }
  if (starts.size() == 1) {
    return {{.trials = trials}};
  }
  starts.push_back(logs.size());
  std::vector<CaseRuns> groups;
  std::vector<double> fastest;
  for (size_t i = 1; i < starts.size(); ++i) {
    const double middle = logs[(starts[i - 1] + starts[i]) / 2]->images_per_second;
    groups.push_back({.name = formatted(", logs near {:.{}f} images/sec", middle, middle < 100 ? 2 : 0),
                      .speed_group = static_cast<int>(i)});
    fastest.push_back(logs[starts[i] - 1]->images_per_second);
  }
  for (const StoredResult* run : trials) {
    const auto group =
        run->usable() ? std::ranges::lower_bound(fastest, run->images_per_second) : fastest.begin();
    groups[group - fastest.begin()].trials.push_back(run);
  }
  return groups;
}

std::set<std::string> values_of(const Trials& trials, Facts StoredResult::* kind, const std::string& name) {
  std::set<std::string> values;
  for (const StoredResult* trial : trials) {
    if (const auto found = (trial->*kind).find(name); found != (trial->*kind).end()) {
      values.insert(found->second);
    } else {
      const bool flags_known = !trial->imported || !trial->arguments.empty();
      const bool is_of_launch = name == "started_by" || name.starts_with('$');
      const bool not_given = name.starts_with("--") ? flags_known : is_of_launch && !trial->imported;
      values.insert(not_given ? "not given" : "unknown");
    }
  }
  return values;
}

std::string list_values(const std::set<std::string>& values) {
  constexpr size_t kMostShown = 4;
  std::vector<std::string> shown(values.begin(), values.end());
  if (shown.size() > kMostShown) {
    shown.resize(kMostShown - 1);
    shown.push_back(formatted("{} others", values.size() - shown.size()));
  }
  return join(shown, " or ");
}

}  // namespace

std::string key_of(const StoredResult& result, std::initializer_list<const char*> facts) {
  std::string key;
  for (const char* name : facts) {
    key += result.fact(name) + "\n";
  }
  return key;
}

std::string configuration_key(const StoredResult& result) {
  std::string key;
  for (const auto& [name, value] : result.configuration) {
    key += name + "=" + value + "\n";
  }
  return key;
}

std::string workload_key(const StoredResult& result) {
  return key_of(result, {"model", "mode", "batch_size", "global_batch_size"});
}

std::string platform_key(const StoredResult& result) {
  return result.processor() + "\n" + key_of(result, {"usable_cpus", "cpu_quota", "threads"});
}

bool is_blank_failure(const StoredResult& result) { return result.configuration.empty() && !result.usable(); }

std::filesystem::path suite_folder_of(const StoredResult& result) {
  const std::filesystem::path cases = result.file.parent_path().parent_path().parent_path();
  if (result.trial.number == 0 || cases.filename() != "cases") {
    return {};
  }
  return cases.has_parent_path() ? cases.parent_path() : ".";
}

std::string other_work(const StoredResult& before, const StoredResult& after) {
  const auto known = [&](const char* name) {
    return !before.fact(name).empty() && !after.fact(name).empty();
  };
  const auto differs = [&](const char* name) { return known(name) && before.fact(name) != after.fact(name); };
  const auto another = [&](const char* what, const char* name) {
    return formatted("another {} ({}, not {})", what, after.fact(name), before.fact(name));
  };
  // A model file that was only renamed is the same network.
  if (!known("network_digest") || differs("network_digest")) {
    if (differs("model")) {
      return another("model", "model");
    }
    if (differs("dataset")) {
      return another("data set", "dataset");
    }
    if (differs("network_digest")) {
      return another("network under the same name", "network_digest");
    }
  }
  return differs("mode") ? another("mode", "mode") : "";
}

const StoredResult& representative(const Trials& trials) {
  return *std::ranges::max(trials, {}, [](const StoredResult* run) {
    return std::tuple(run->usable(), !run->configuration.empty(), run->procedure.contains("network_digest"));
  });
}

std::vector<CaseRuns> group_by(const Trials& trials,
                               const std::function<std::string(const StoredResult&)>& key) {
  std::vector<CaseRuns> groups;
  std::map<std::string, size_t> places;
  for (const StoredResult* trial : trials) {
    const auto [place, is_new] = places.try_emplace(key(*trial), groups.size());
    if (is_new) {
      groups.push_back({.name = place->first});
    }
    groups[place->second].trials.push_back(trial);
  }
  return groups;
}

std::vector<CaseRuns> split_by(const Trials& trials,
                               const std::function<std::string(const StoredResult&)>& key) {
  if (trials.empty()) {
    return {};
  }
  const auto crashed = [](const StoredResult& run) { return !run.usable() && run.processor().empty(); };
  const auto place = [](const StoredResult& run) {
    return run.node() + "\n" + run.file.parent_path().parent_path().string();
  };
  const StoredResult& any = representative(trials);
  std::map<std::string, const StoredResult*> beside;
  if (!all_usable(trials)) {
    for (const StoredResult* run : usable_trials(trials)) {
      beside.try_emplace(place(*run), run);
    }
  }
  return group_by(trials, [&](const StoredResult& run) {
    if (!crashed(run)) {
      return key(run);
    }
    const auto neighbour = beside.find(place(run));
    return key(neighbour == beside.end() ? any : *neighbour->second);
  });
}

std::vector<CaseRuns> split_by_network(const Trials& trials) {
  std::vector<CaseRuns> networks =
      split_by(trials, [](const StoredResult& run) { return run.fact("network_digest"); });
  if (std::ranges::count_if(networks, [](const CaseRuns& one) { return !one.name.empty(); }) < 2) {
    return {{.trials = trials}};
  }
  return networks;
}

std::vector<CaseRuns> group_by_work(const Trials& trials) {
  std::vector<CaseRuns> works;
  for (const CaseRuns& alike : group_by_name_and_configuration(trials)) {
    std::ranges::move(split_by_network(alike.trials), std::back_inserter(works));
  }
  std::map<std::string, std::vector<CaseRuns*>> by_name;
  for (CaseRuns& one : works) {
    one.name = short_name(*one.trials.front());
    by_name[one.name].push_back(&one);
  }
  for (const auto& entry : by_name) {
    tell_apart(entry.second);
  }
  return works;
}

std::vector<CaseRuns> split_by_platform(const Trials& trials) {
  const std::vector<CaseRuns> platforms = split_by(trials, platform_key);
  const Trials runs = mapped(platforms, [](const CaseRuns& one) { return &representative(one.trials); });
  const std::vector<std::string> names =
      distinguishing_suffixes(runs, {"processor", "usable_cpus", "threads", "cpu_quota"});
  std::vector<CaseRuns> parts;
  for (size_t i = 0; i < platforms.size(); ++i) {
    for (CaseRuns& part : split_by_speed(platforms[i].trials)) {
      part.name.insert(0, names[i]);
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

std::vector<CaseRuns> group_into_cases(const Trials& trials) {
  std::vector<CaseRuns> cases;
  for (const CaseRuns& work : group_by_work(trials)) {
    for (CaseRuns& part : split_by_platform(work.trials)) {
      part.name.insert(0, work.name);
      cases.push_back(std::move(part));
    }
  }
  return cases;
}

std::vector<CaseRuns> group_into_variants(const Trials& trials) {
  std::vector<CaseRuns> variants;
  for (const CaseRuns& one : group_into_cases(trials)) {
    for (CaseRuns& part : split_by(one.trials, &StoredResult::label)) {
      variants.push_back({.name = one.name + (part.name.empty() ? "" : " [" + part.name + "]"),
                          .trials = std::move(part.trials),
                          .speed_group = one.speed_group});
    }
  }
  return variants;
}

std::vector<Difference> differences_between(const Trials& before, const Trials& after) {
  // A trial that crashed records next to nothing, which is no difference.
  const auto has_facts = [](const StoredResult& run) { return run.usable() || !run.software.empty(); };
  const Trials first = trials_where(before, has_facts);
  const Trials second = trials_where(after, has_facts);
  std::vector<Difference> differences;
  if (first.empty() || second.empty()) {
    return differences;
  }
  for (const auto& [title, kind] : {std::pair{"configuration", &StoredResult::configuration},
                                    {"configuration", &StoredResult::procedure},
                                    {"hardware", &StoredResult::hardware},
                                    {"software", &StoredResult::software}}) {
    std::set<std::string> names;
    for (const Trials* side : {&first, &second}) {
      for (const StoredResult* trial : *side) {
        for (const auto& entry : trial->*kind) {
          names.insert(entry.first);
        }
      }
    }
    for (const std::string& name : names) {
      const std::set<std::string> old_values = values_of(first, kind, name);
      const std::set<std::string> new_values = values_of(second, kind, name);
      if (old_values != new_values || old_values.size() > 1) {
        differences.push_back({.kind = title,
                               .name = name,
                               .before = list_values(old_values),
                               .after = list_values(new_values)});
      }
    }
  }
  return differences;
}

std::string describe(const Difference& difference) {
  return difference.before == difference.after
             ? formatted("{}: {}, on both sides", difference.name, difference.before)
             : formatted("{}: {} -> {}", difference.name, difference.before, difference.after);
}

}  // namespace cnnbench::results
