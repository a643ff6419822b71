#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cluster/transport.h"

namespace cnnbench::cluster {

// One way between two members, as a caller of the transport sees it.
struct LinkSpeed {
  int from = 0;
  int to = 0;
  bool same_host = false;
  double latency_seconds = 0;  // half the round trip of a tiny message
  double bytes_per_second = 0;
  bool slow = false;
};

// Measures a link again. Figures that it has already can only get better.
using MeasureLink = std::function<void(LinkSpeed& link)>;

// Marks the links that stay far worse than the sound ones of their kind: within a host, or between hosts.
void mark_slow_links(std::vector<LinkSpeed>& links, const MeasureLink& measure);

// Both ways between all pairs, with the slow ones marked. That takes about 0.5 s a pair. In a group of more
// than 16, pairs without a common member run at once, and those that seem slow again alone.
// Every member calls it, and gets all the figures. It uses kControl.
std::vector<LinkSpeed> measure_all_links(Transport& group);

}  // namespace cnnbench::cluster
