#include "cli/flags/groups.h"

#include <array>
#include <unordered_map>

namespace cnnbench {

std::span<const FlagGroup> flag_groups() {
  static const std::array groups = {kBenchmarkFlags, kDeviceFlags,      kInputFlags,
                                    kOutputFlags,    kOptimizerFlags,   kRateFlags,
                                    kPrecisionFlags, kCheckpointFlags,  kEvaluationFlags,
                                    kReplicaFlags,   kClusterFlags,     kNetworkFlags,
                                    kGpuFlags,       kTensorFlowFlags,  kMeasuringFlags,
                                    kSuiteFlags,     kResultFlags,      kScalingFlags,
                                    kConvnetFlags,   kProgramFlags,     kTensorFlowTuningFlags,
                                    kGpuTuningFlags, kInputTuningFlags, kMklTuningFlags,
                                    kLoggingFlags,   kRenamedFlags,     kRetiredFlags};
  return groups;
}

std::span<const Flag* const> all_flags() {
  static const std::vector<const Flag*> kFlags = [] {
    std::vector<const Flag*> flags;
    for (const FlagGroup& group : flag_groups()) {
      for (const Flag& flag : group.flags) {
        flags.push_back(&flag);
      }
    }
    return flags;
  }();
  return kFlags;
}

// Checking a suite's cases asks millions of times.
const Flag* find_flag(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Flag*> flags;
    for (const Flag* flag : all_flags()) {
      flags.emplace(flag->name, flag);
    }
    return flags;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace cnnbench
