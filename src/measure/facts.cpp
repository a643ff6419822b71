#include "measure/facts.h"

#include <algorithm>

namespace cnnbench::measure {

const ReplicaFacts& ClusterFacts::slowest() const {
  return *std::ranges::max_element(replicas, {}, &ReplicaFacts::own_seconds);
}

double ClusterFacts::exposed_communication_seconds() const {
  if (!exchanges) {
    return 0;
  }
  return std::ranges::min_element(replicas, {}, &ReplicaFacts::exchange_seconds)->exchange_seconds;
}

}  // namespace cnnbench::measure
