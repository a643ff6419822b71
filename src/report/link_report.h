#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "cluster/link_speed.h"

namespace cnnbench::report {

// What the all-reduce benchmark prints and writes. No text ends with a line break.

// One all-reduce. The bandwidths are those of nccl-tests, in bytes a second.
struct SumSpeed {
  int64_t elements = 0;
  int64_t bytes = 0;  // of each replica, in the type that is sent
  int replicas = 1;
  double seconds = 0;

  // NaN for one replica, which moves nothing.
  double algorithm_bandwidth() const { return replicas > 1 ? static_cast<double>(bytes) / seconds : NAN; }
  // What each link of an ideal ring would have to carry, which does not depend on the number of replicas.
  double bus_bandwidth() const { return algorithm_bandwidth() * 2 * (replicas - 1) / replicas; }
};

struct ModelSums {
  std::string model;
  std::string method;
  int64_t tensors = 0;
  int64_t buckets = 0;
  int64_t iters_per_step = 0;
  std::vector<double> step_seconds;
  double seconds_per_step = 0;
  SumSpeed reduction;
};

struct SumSweep {
  std::string method;
  std::vector<SumSpeed> sizes;
};

struct LinkSurvey {
  std::string transport;
  std::vector<std::string> members;
  std::vector<cluster::LinkSpeed> links;
};

std::string format_model_sums(const ModelSums& sums);
std::string format_sweep_heading(const std::string& method);
std::string format_sweep_row(const SumSpeed& speed);
std::string format_link_survey(const LinkSurvey& survey);

std::string link_json(const ModelSums& sums);
std::string link_json(const SumSweep& sweep);
std::string link_json(const LinkSurvey& survey);

}  // namespace cnnbench::report
