#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "measure/cluster_facts.h"

namespace cnnbench {

// One node's step, as it was measured.
struct NodeStep {
  double images = 0;
  double own_seconds = 0;  // its work and its input, without the exchange
  std::vector<BucketFacts> buckets;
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

}  // namespace cnnbench
