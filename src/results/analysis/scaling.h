#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "measure/facts.h"
#include "results/analysis/estimate.h"

namespace cnnbench::results {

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

// One node's step, as it was measured.
struct NodeStep {
  double images = 0;
  double own_seconds = 0;  // its work and its input, without the exchange
  std::vector<measure::BucketFacts> buckets;
  int64_t servers = 0;  // 0: the nodes sum their gradients in a ring
};

// Each node's and each server's own link, which carries that much both ways at once.
struct NodeLink {
  double latency_seconds = 0;
  double bytes_per_second = 0;
};

// Both throw a RunError that names the file.
NodeStep read_node_step(const std::filesystem::path& result_file);
NodeLink read_slowest_link(const std::filesystem::path& pairs_file);

// Buckets go one at a time, each once it is ready, and the step waits for the last.
double projected_step_seconds(const NodeStep& step, const NodeLink& link, int64_t nodes);

}  // namespace cnnbench::results
