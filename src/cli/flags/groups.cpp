#include "cli/flags/groups.h"

#include <array>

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

const Flag* find_flag(std::string_view name) {
  for (const Flag* flag : all_flags()) {
    if (flag->name == name) {
      return flag;
    }
  }
  return nullptr;
}

}  // namespace cnnbench
