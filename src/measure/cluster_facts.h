#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cnnbench {

// Times are means over the timed steps.
struct ReplicaFacts {
  std::string name;  // as in "rank 1 (node7)"
  int64_t worker = 0;
  std::string place;  // as in "CPUs 0-15" or "GPU 3"
  double step_seconds = 0;
  double compute_seconds = 0;  // its own work, without any waiting
  double input_wait_seconds = 0;
  double exchange_seconds = 0;    // waiting for sums, servers and slower replicas
  double own_standard_error = 0;  // of own_seconds(), from its spread over the steps

  double own_seconds() const { return compute_seconds + input_wait_seconds; }
};

struct BucketFacts {
  int64_t bytes = 0;
  double ready_seconds = 0;  // after the step's start, on the first replica
};

// Of a run with several replicas or processes.
struct ClusterFacts {
  std::string method;  // what really ran, and over which transport
  bool synchronous = true;
  int64_t workers = 1;
  int64_t servers = 0;
  bool exchanges = true;         // gradients or weights
  double images_per_second = 0;  // of the whole job
  std::vector<double> worker_images_per_second;
  std::vector<ReplicaFacts> replicas;
  std::vector<BucketFacts> buckets;
  std::vector<std::string> disturbances;  // of each worker that had one, with its name
  std::optional<double> learning_rate;    // of the last step; empty unless the run trains
  double rate_factor = 1;  // the learning rate on the mean gradient of all replicas, over the given one
  std::optional<bool> weights_agree;  // empty where they are not meant to

  const ReplicaFacts& slowest() const;  // at its own work and its input
  // What even the replica that waited least could not hide, so no straggler is to blame for it.
  double exposed_communication_seconds() const;
};

}  // namespace cnnbench
