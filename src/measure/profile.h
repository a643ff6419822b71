#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engines/peaks.h"

namespace cnnbench {

// Some kernels' work in one step.
struct ProfileRow {
  std::string name;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;           // counted as direct convolution
  double executed_flops = 0;  // that really ran
  double bytes = 0;
  // These two stay 0 unless both peaks are known.
  double least_seconds = 0;          // that the peaks allow
  double compute_bound_seconds = 0;  // of the kernels for which arithmetic, not memory, sets that least

  void add(const ProfileRow& part) {
    calls += part.calls;
    seconds += part.seconds;
    flops += part.flops;
    executed_flops += part.executed_flops;
    bytes += part.bytes;
    least_seconds += part.least_seconds;
    compute_bound_seconds += part.compute_bound_seconds;
  }
  bool is_compute_bound() const { return compute_bound_seconds > seconds / 2; }
  std::optional<double> roof_share() const {
    return least_seconds > 0 && seconds > 0 ? std::optional(least_seconds / seconds) : std::nullopt;
  }
};

// Of one replica and one batch.
struct Profile {
  int64_t steps = 0;
  double step_seconds = 0;  // of the fastest, with the gaps between its kernels
  Peaks peaks;
  ProfileRow total;  // if the engine reports no kernels: the step's time and operations, and no calls
  std::vector<ProfileRow> ops;     // the slowest first
  std::vector<ProfileRow> layers;  // in the network's order
};

}  // namespace cnnbench
