#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "results/analysis/estimate.h"

namespace cnnbench {

struct ScalingPoint {
  int64_t replicas = 0;  // on all workers
  Interval images_per_second;
  double efficiency = 1;  // the speed of a replica, over that at the first point
};

// Runs that differ in their number of replicas, and in nothing that does not follow from it.
struct ScalingCurve {
  std::string name;
  bool strong = false;               // the global batch stays the same, and not that of a replica
  std::vector<ScalingPoint> points;  // at least two, from the fewest replicas
};

std::vector<ScalingCurve> find_scaling(const StoredResults& results);

}  // namespace cnnbench
