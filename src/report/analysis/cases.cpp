#include "report/analysis/cases.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// It does not say what it ran, as with a damaged file.
bool is_blank_failure(const StoredResult& result) { return result.configuration.empty() && !result.sound(); }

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

// Lengthens the names of cases that share one, by the fewest facts that tell them apart.
void tell_apart(const std::vector<CaseRuns*>& namesakes) {
  std::vector<std::string> facts = {"engine", "precision", "dataset", "input"};
  std::set<std::string> others;
  for (const CaseRuns* one : namesakes) {
    for (const auto& entry : representative(one->trials).configuration) {
      others.insert(entry.first);
    }
  }
  facts.insert(facts.end(), others.rbegin(), others.rend());
  std::vector<std::string> keys(namesakes.size());
  size_t distinct = 1;
  for (const std::string& fact : facts) {
    std::vector<std::string> longer = keys;
    for (size_t i = 0; i < namesakes.size(); ++i) {
      if (const std::string value = representative(namesakes[i]->trials).fact(fact); !value.empty()) {
        const bool speaks_for_itself = fact == "engine" || fact == "precision" || fact == "dataset";
        longer[i] += ", " + (speaks_for_itself ? value : value == "given" ? fact : fact + "=" + value);
      }
    }
    if (const size_t count = std::set(longer.begin(), longer.end()).size(); count > distinct) {
      distinct = count;
      keys = std::move(longer);
    }
  }
  for (size_t i = 0; i < namesakes.size(); ++i) {
    namesakes[i]->name += keys[i];
  }
}

std::string processor_of(const StoredResult& result) {
  const std::string name = result.processor();
  return name.empty() ? "unknown hardware" : name;
}

std::set<std::string> values_of(const Trials& trials, Facts StoredResult::* kind, const std::string& name) {
  std::set<std::string> values;
  for (const StoredResult* trial : trials) {
    if (const auto found = (trial->*kind).find(name); found != (trial->*kind).end()) {
      values.insert(found->second);
    } else {
      const bool flags_known = !trial->imported || !trial->arguments.empty();
      values.insert(name.starts_with("--") && flags_known ? "not given" : "unknown");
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

// A trial that crashed knows next to nothing, which is no difference.
Trials informed(const Trials& trials) {
  Trials known = trials;
  std::erase_if(known, [](const StoredResult* trial) { return !trial->sound() && trial->software.empty(); });
  return known;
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

const StoredResult& representative(const Trials& trials) {
  return *std::ranges::max(trials, {}, [](const StoredResult* run) {
    return std::pair(run->sound(), !run->configuration.empty());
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

std::vector<CaseRuns> group_into_cases(const Trials& trials) {
  std::vector<CaseRuns> cases = group_by_name_and_configuration(trials);
  std::map<std::string, std::vector<CaseRuns*>> by_name;
  for (CaseRuns& one : cases) {
    one.name = short_name(*one.trials.front());
    by_name[one.name].push_back(&one);
  }
  for (const auto& entry : by_name) {
    tell_apart(entry.second);
  }
  return cases;
}

std::vector<CaseRuns> group_into_variants(const Trials& trials) {
  const auto label = [](const StoredResult& run) { return run.label.empty() ? "" : " [" + run.label + "]"; };
  std::vector<CaseRuns> variants;
  for (const CaseRuns& one : group_into_cases(trials)) {
    const bool unlike = group_by(sound_trials(one.trials), processor_of).size() > 1;
    const auto suffix = [&](const StoredResult& run) {
      // A trial that crashed has no label, and stays with the others.
      return (unlike ? " on " + processor_of(run) : "") +
             label(run.configuration.empty() ? representative(one.trials) : run);
    };
    for (CaseRuns& part : group_by(one.trials, suffix)) {
      variants.push_back({.name = one.name + part.name, .trials = std::move(part.trials)});
    }
  }
  return variants;
}

std::vector<Difference> differences_between(const Trials& before, const Trials& after) {
  const Trials first = informed(before);
  const Trials second = informed(after);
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

}  // namespace cnnbench
