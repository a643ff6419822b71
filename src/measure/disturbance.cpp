#include "measure/disturbance.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// Input threads beside a full set of the network's are throttled all the time, and yet the run gets every CPU
// that it counts as usable. So only the shortfall from those CPUs is a loss.
double seconds_lost_to_quota(const Usage& usage) {
  const double throttled = usage.throttled_seconds.value_or(0);
  if (!usage.cpu_quota) {
    return throttled;
  }
  return std::clamp(std::ceil(*usage.cpu_quota) * usage.seconds - usage.own_seconds, 0.0, throttled);
}

}  // namespace

std::vector<Interference> interferences_in(const Usage& usage) {
  using enum Interference::Cause;
  const double competitors = usage.lost_seconds.value_or(0);
  // The hypervisor steals from whoever is running.
  const double hypervisor =
      usage.stolen_seconds.value_or(0) * (1 - usage.share_of_wanted(usage.others_seconds.value_or(0)));
  const double quota = seconds_lost_to_quota(usage);
  const double wanted = usage.own_seconds + competitors + hypervisor + quota;

  std::vector<Interference> found;
  const auto add_loss = [&](Interference::Cause cause, double seconds, const char* culprit) {
    if (seconds > 0) {
      found.push_back(
          {cause, seconds / wanted,
           formatted("{} {:.0f}% of the CPU time that this run wanted.", culprit, 100 * seconds / wanted)});
    }
  };
  add_loss(kCompetitors, competitors, "Competing processes took");
  add_loss(kHypervisor, hypervisor, "The hypervisor stole");
  add_loss(kQuota, quota, "The cgroup's quota held back");

  if (usage.thermal_throttle_events.value_or(0) > 0) {
    found.push_back(
        {kHeat, 0, formatted("The CPUs were throttled for heat {} times.", *usage.thermal_throttle_events)});
  }
  constexpr int64_t kLeastFaults = 100;  // a few come from loading code
  if (usage.swapped_pages.value_or(0) > 0 && usage.major_faults >= kLeastFaults) {
    found.push_back({kSwapping, 0,
                     formatted("The machine swapped {} pages, and this run waited for {}.",
                               *usage.swapped_pages, usage.major_faults)});
  }
  return found;
}

std::optional<std::string> disturbance_of(const Usage& usage) {
  constexpr double kLeastMentionedShare = 0.01;
  // A laptop at its turbo limit is throttled now and then, at no cost that shows.
  const bool stays_hot = static_cast<double>(usage.thermal_throttle_events.value_or(0)) >= usage.seconds;
  double lost = 0;
  bool strained = false;
  std::vector<std::string> sentences;
  for (const Interference& one : interferences_in(usage)) {
    lost += one.share;
    strained |=
        one.cause == Interference::Cause::kSwapping || (one.cause == Interference::Cause::kHeat && stays_hot);
    if (one.share == 0 || one.share >= kLeastMentionedShare) {
      sentences.push_back(one.evidence);
    }
  }
  return lost >= kDisturbingShare || strained ? std::optional(join(sentences, " ")) : std::nullopt;
}

std::optional<std::string> disturbance_of(const Result& result) {
  return result.usage && result.is_long_enough_to_judge() ? disturbance_of(*result.usage) : std::nullopt;
}

}  // namespace cnnbench
