#include "results/analysis/scaling.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include "base/format.h"
#include "results/analysis/cases.h"

namespace cnnbench {
namespace {

// How replicas are laid out and joined. A run of one has no need to say.
bool is_of_joining(const std::string& fact) {
  constexpr std::array kFacts = {"variable_update", "--all_reduce_spec", "--local_parameter_device",
                                 "--horovod_device"};
  return std::ranges::count(kFacts, fact) > 0;
}

bool follows_from_replicas(const std::string& fact) {
  constexpr std::array kFacts = {"batch_size", "global_batch_size", "replicas",
                                 "workers",    "servers",           "--num_intra_threads"};
  return std::ranges::count(kFacts, fact) > 0;
}

std::string scaling_key(const StoredResult& run, bool of_joining) {
  std::string key = of_joining ? "" : key_of(run, {"cpu", "gpu"});
  for (const auto& [name, value] : run.configuration) {
    if (!follows_from_replicas(name) && is_of_joining(name) == of_joining) {
      key += name + "=" + value + "\n";
    }
  }
  return key;
}

void add_curve(const Trials& trials, bool strong, std::vector<ScalingCurve>& curves) {
  std::map<int64_t, Trials> by_replicas;
  for (const StoredResult* run : trials) {
    by_replicas[run->replicas].push_back(run);
  }
  if (by_replicas.size() < 2) {
    return;
  }
  const StoredResult& largest = *by_replicas.rbegin()->second.front();
  ScalingCurve curve{.name = formatted("{} {}, {}, {} {}", largest.fact("model"), largest.fact("mode"),
                                       largest.fact("variable_update"), strong ? "global batch" : "batch",
                                       strong ? largest.global_batch_size : largest.batch_size),
                     .strong = strong};
  for (const auto& [replicas, runs] : by_replicas) {
    // Of several ways to use that many replicas, such as thread counts, the fastest stands for them.
    Interval best;
    for (const CaseRuns& way : group_into_cases(runs)) {
      if (const Interval speed = typical_speed(way.trials); !(speed.value <= best.value)) {
        best = speed;
      }
    }
    curve.points.push_back({.replicas = replicas, .images_per_second = best});
  }
  const auto each = [](const ScalingPoint& point) {
    return point.images_per_second.value / static_cast<double>(point.replicas);
  };
  for (ScalingPoint& point : curve.points) {
    point.efficiency = each(point) / each(curve.points.front());
  }
  curves.push_back(std::move(curve));
}

}  // namespace

std::vector<ScalingCurve> find_scaling(const StoredResults& results) {
  Trials runs = sound_trials(as_trials(results));
  std::erase_if(runs, [](const StoredResult* run) { return run->replicas < 1; });
  std::vector<ScalingCurve> curves;
  for (const bool strong : {false, true}) {
    const auto family_key = [&](const StoredResult& run) {
      return scaling_key(run, false) + std::to_string(strong ? run.global_batch_size : run.batch_size);
    };
    std::vector<CaseRuns> families;
    for (const CaseRuns& alike : group_by(runs, family_key)) {
      std::ranges::move(split_by_network(alike.trials), std::back_inserter(families));
    }
    for (const CaseRuns& family : families) {
      Trials alone;
      Trials joined;
      for (const StoredResult* run : family.trials) {
        (run->replicas == 1 ? alone : joined).push_back(run);
      }
      for (CaseRuns& way : group_by(joined, [](const StoredResult& run) { return scaling_key(run, true); })) {
        way.trials.insert(way.trials.end(), alone.begin(), alone.end());
        add_curve(way.trials, strong, curves);
      }
    }
  }
  return curves;
}

}  // namespace cnnbench
