#include "measure/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/format.h"
#include "measure/step_times.h"

namespace cnnbench {
namespace {

// The kernel counts CPU time in hundredths of a second.
constexpr double kLeastJudgedSeconds = 0.2;
constexpr double kLeastNamedShare = 0.1;

using Findings = std::vector<Finding>;

std::string in_percent(double share) { return formatted("{:.0f}%", 100 * share); }

double seconds_in_steps(const Timings& timings) {
  return std::accumulate(timings.step_seconds.begin(), timings.step_seconds.end(), 0.0);
}

void find_slow_input(const Result& result, Findings& findings) {
  constexpr const char* kAdvice =
      "Give it more cores (--datasets_num_private_threads), faster storage or smaller images; `cnnbench "
      "time_input` times its stages.";
  const double waiting = result.timings.input_wait_seconds / result.timings.seconds;
  const double crowding = result.usage && result.usage->own_seconds > 0
                              ? result.usage->lost_to_input_seconds / result.usage->own_seconds
                              : 0;
  findings.push_back(
      {Limit::kInput, std::max(waiting, crowding),
       waiting >= crowding
           ? formatted("The steps waited for their batches {} of the time.", in_percent(waiting))
           : formatted("Preparing batches took {} of the CPU time from the network.", in_percent(crowding)),
       kAdvice});
}

void find_slow_exchange(const ClusterFacts& cluster, Findings& findings) {
  const double exposed = cluster.exposed_communication_seconds() / cluster.slowest().step_seconds;
  findings.push_back(
      {Limit::kCommunication, exposed,
       formatted("Every replica spent at least {} of a step on the exchange of gradients and "
                 "weights.",
                 in_percent(exposed)),
       "Try a larger --batch_size, --gradient_accumulation_steps, another --variable_update or "
       "--all_reduce_spec, or a faster network."});
}

// Some replica is always the slowest, and in a short run one stall decides which. So its lag must stand out
// from the spread of the steps. A lag that comes from a single step is about one standard error, whatever its
// size.
void find_straggler(const ClusterFacts& cluster, int64_t steps, Findings& findings) {
  constexpr int64_t kFewestSteps = 3;
  constexpr double kLeastStandardErrors = 2.5;
  if (cluster.replicas.size() < 2 || steps < kFewestSteps) {
    return;
  }
  const ReplicaFacts& slowest = cluster.slowest();
  const auto median_of_others = [&](auto figure) {
    std::vector<double> figures;
    for (const ReplicaFacts& replica : cluster.replicas) {
      if (&replica != &slowest) {
        figures.push_back(std::invoke(figure, replica));
      }
    }
    std::ranges::sort(figures);
    return quantile_of_sorted(figures, 0.5);
  };
  const double usual = median_of_others(&ReplicaFacts::own_seconds);
  const double lag = slowest.own_seconds() - usual;
  const double error =
      std::hypot(slowest.own_standard_error, median_of_others(&ReplicaFacts::own_standard_error));
  if (lag >= kLeastStandardErrors * error) {
    findings.push_back({Limit::kStraggler, lag / slowest.step_seconds,
                        formatted("{} needs {:.1f} ms for its part of a step, and the others {:.1f} ms.",
                                  slowest.name, 1e3 * slowest.own_seconds(), 1e3 * usual),
                        "Look there for another process, a throttled device or slower storage; `cnnbench "
                        "each` times the devices one by one."});
  }
}

void find_noise(const Usage& usage, Findings& findings) {
  const auto add = [&](std::optional<double> lost, const char* culprit, const char* advice) {
    const double share = usage.share_of_wanted(lost.value_or(0));
    findings.push_back({Limit::kNoise, share,
                        formatted("{} {} of the CPU time that this run wanted.", culprit, in_percent(share)),
                        advice});
  };
  add(usage.lost_seconds, "Competing processes took",
      "Stop them, or give this run cores of its own with taskset.");
  // It steals from whoever is running.
  const double our_part = 1 - usage.share_of_wanted(usage.others_seconds.value_or(0));
  add(our_part * usage.stolen_seconds.value_or(0), "The hypervisor stole",
      "Move to a dedicated instance, or repeat the run later.");
  add(usage.throttled_seconds, "The cgroup's quota held back",
      "Raise the container's CPU limit, or lower --num_intra_threads.");
}

// The kernel counts these, but not what they cost.
void find_strain(const Usage& usage, Findings& findings) {
  constexpr int64_t kLeastFaults = 100;  // a few come from loading code
  if (usage.thermal_throttle_events.value_or(0) > 0) {
    findings.push_back(
        {Limit::kNoise, 0,
         formatted("The CPUs were throttled for heat {} times.", *usage.thermal_throttle_events),
         "Check the cooling."});
  }
  if (usage.swapped_pages.value_or(0) > 0 && usage.major_faults >= kLeastFaults) {
    findings.push_back({Limit::kNoise, 0,
                        formatted("The machine swapped {} pages, and this run waited for {}.",
                                  *usage.swapped_pages, usage.major_faults),
                        "Free some memory, or lower --batch_size."});
  }
}

void find_overhead(const Result& result, Findings& findings) {
  const Timings& timings = result.timings;
  double in_steps = seconds_in_steps(timings);
  if (result.cluster && result.cluster->synchronous && !result.cluster->replicas.empty()) {
    // Workers also wait for one another between steps, which the chief's step time has in it.
    in_steps =
        result.cluster->replicas.front().step_seconds * static_cast<double>(timings.step_seconds.size());
  }
  const double share = 1 - in_steps / timings.seconds;
  findings.push_back({Limit::kOverhead, share,
                      formatted("{} of the time went by between the steps.", in_percent(share)),
                      "Save checkpoints and summaries less often, or raise --display_every."});
}

void find_uneven_steps(const Timings& timings, Findings& findings) {
  std::vector<double> sorted = timings.step_seconds;
  std::ranges::sort(sorted);
  const double usual = quantile_of_sorted(sorted, 0.5);
  const double share = 1 - usual * static_cast<double>(sorted.size()) / seconds_in_steps(timings);
  if (sorted.size() >= 10 && share >= kLeastNamedShare) {
    findings.push_back({Limit::kNoise, share,
                        formatted("Slow steps cost {} of the time, for no cause that shows here: the median "
                                  "took {:.1f} ms, and the slowest {:.1f} ms.",
                                  in_percent(share), 1e3 * usual, 1e3 * sorted.back()),
                        "Repeat the run, with more --num_warmup_batches if it was the first steps."});
  }
}

Findings find_hindrances(const Result& result) {
  Findings findings;
  find_slow_input(result, findings);
  find_overhead(result, findings);
  if (result.cluster && !result.cluster->replicas.empty() && result.cluster->slowest().step_seconds > 0) {
    find_slow_exchange(*result.cluster, findings);
    find_straggler(*result.cluster, std::ssize(result.timings.step_seconds), findings);
  }
  if (result.usage) {
    find_noise(*result.usage, findings);
  }
  std::erase_if(findings, [](const Finding& finding) { return !(finding.share >= kLeastNamedShare); });
  // Noise counts half: where it falls on one replica or on the input, that is the more useful thing to hear.
  std::ranges::stable_sort(findings, std::greater(), [](const Finding& finding) {
    return finding.limit == Limit::kNoise ? finding.share / 2 : finding.share;
  });
  if (findings.empty()) {  // all of the above make steps uneven too
    find_uneven_steps(result.timings, findings);
  }
  if (result.usage) {
    find_strain(*result.usage, findings);
  }
  if (std::ranges::count(result.warnings, "gpu_throttled", &Warning::code) > 0) {
    findings.push_back(
        {Limit::kNoise, 0, "A GPU lowered its clock.", "Check its cooling and its power supply."});
  }
  return findings;
}

Finding find_roof(const Profile& profile) {
  const ProfileRow& total = profile.total;
  const bool compute = total.is_compute_bound();
  const double computing = total.compute_bound_seconds / total.seconds;
  const double share = compute ? computing : 1 - computing;
  const ProfileRow& laggard = *std::ranges::max_element(
      profile.ops, {}, [](const ProfileRow& op) { return op.seconds - op.least_seconds; });
  std::string advice = compute ? "More cores, a faster device or a 16-bit --precision would help."
                               : "More memory bandwidth or a 16-bit --precision would help, and more cores "
                                 "hardly. If the weights are most of the traffic, raise --batch_size.";
  if (*total.roof_share() < 0.5) {
    advice = formatted(
        "That is far from the roof, above all in {}: try a larger --batch_size, fewer "
        "--num_intra_threads, or --kernel_choice=measured.",
        laggard.name);
  }
  return {compute ? Limit::kCompute : Limit::kMemory, share,
          formatted("Kernels bound by {} take {} of the time, and the step reaches {} of the roofline.",
                    compute ? "arithmetic" : "memory traffic", in_percent(share),
                    in_percent(*total.roof_share())),
          advice};
}

std::string summary_of(Limit limit, bool profiled) {
  switch (limit) {
    case Limit::kStraggler:
      return "limited by a straggler";
    case Limit::kNoise:
      return "limited by a noisy machine";
    case Limit::kEngine:
      return profiled ? "limited by the network's own work; of which kind, this profile cannot tell"
                      : "limited by the network's own work, which --profile breaks down";
    case Limit::kUnknown:
      return "too short a run to tell what limits it";
    default:
      return formatted("limited by {}", limit_name(limit));
  }
}

}  // namespace

std::string_view limit_name(Limit limit) {
  constexpr std::array kLimitNames = {"compute", "memory",   "input",  "communication", "straggler",
                                      "noise",   "overhead", "engine", "unknown"};
  return kLimitNames.at(static_cast<size_t>(limit));
}

Verdict verdict_on(const Result& result) {
  Verdict verdict;
  if (result.has_steps() && result.timings.seconds >= kLeastJudgedSeconds) {
    verdict = {.limit = Limit::kEngine, .findings = find_hindrances(result)};
  }
  if (result.profile && result.profile->total.roof_share()) {
    verdict.findings.push_back(find_roof(*result.profile));
  }
  if (!verdict.findings.empty()) {
    verdict.limit = verdict.findings.front().limit;
  }
  verdict.summary = summary_of(verdict.limit, result.profile.has_value());
  return verdict;
}

}  // namespace cnnbench
