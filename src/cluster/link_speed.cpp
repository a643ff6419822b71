#include "cluster/link_speed.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/clock.h"
#include "base/resources.h"
#include "cluster/collectives.h"

namespace cnnbench {
namespace {

constexpr uint64_t kFirstProbeBytes = 64 << 10;
constexpr uint64_t kLargestProbeBytes = 16 << 20;
constexpr double kLeastProbeSeconds = 0.02;
constexpr int kMostMembersInTurn = 16;

double upper_median(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

class LinkProbe {
 public:
  explicit LinkProbe(Transport& group) : group_(group), buffer_(kLargestProbeBytes) {
    hosts_ = all_gather(group, host_name());
  }

  LinkSpeed link(int from, int to) const {
    return {.from = from, .to = to, .same_host = hosts_[from] == hosts_[to]};
  }

  // Measures them at once, so no member may be in two. Figures that a link has already can only get better.
  void measure(const std::vector<LinkSpeed*>& links) {
    std::array<double, 2> figures{};
    for (const LinkSpeed* link : links) {
      if (link->from == group_.rank()) {
        figures = time_sending(link->to);
      } else if (link->to == group_.rank()) {
        answer(link->from);
      }
    }
    const std::vector<std::string> all =
        all_gather(group_, {reinterpret_cast<char*>(figures.data()), sizeof figures});
    for (LinkSpeed* link : links) {
      all[link->from].copy(reinterpret_cast<char*>(figures.data()), sizeof figures);
      link->latency_seconds =
          link->bytes_per_second > 0 ? std::min(link->latency_seconds, figures[0]) : figures[0];
      link->bytes_per_second = std::max(link->bytes_per_second, figures[1]);
    }
  }

 private:
  static constexpr uint64_t kNoMore = UINT64_MAX;

  void announce(int to, uint64_t bytes) {
    group_.send(to, Channel::kControl, std::as_bytes(std::span(&bytes, 1)));
  }

  double round_trip(int to, uint64_t bytes) {
    const Stopwatch time;
    announce(to, bytes);
    if (bytes > 0) {
      group_.send(to, Channel::kControl, std::span(buffer_).first(bytes));
    }
    group_.receive(to, Channel::kControl, std::span(buffer_).first(1));
    return time.seconds();
  }

  void answer(int from) {
    while (true) {
      uint64_t bytes = 0;
      group_.receive(from, Channel::kControl, std::as_writable_bytes(std::span(&bytes, 1)));
      if (bytes > buffer_.size()) {
        return;
      }
      if (bytes > 0) {
        group_.receive(from, Channel::kControl, std::span(buffer_).first(bytes));
      }
      group_.send(from, Channel::kControl, std::span(buffer_).first(1));
    }
  }

  // The latency and the bandwidth.
  std::array<double, 2> time_sending(int to) {
    round_trip(to, 0);
    std::vector<double> trips;
    for (const Stopwatch time;
         trips.size() < 3 || (trips.size() < 15 && time.seconds() < kLeastProbeSeconds);) {
      trips.push_back(round_trip(to, 0));
    }
    const double trip = upper_median(trips);
    // Growing opens the windows, and uses up the burst that a rate limit allows.
    const double wanted = std::max(kLeastProbeSeconds, 8 * trip);
    uint64_t bytes = kFirstProbeBytes;
    double seconds = 0;
    while ((seconds = round_trip(to, bytes)) < wanted && bytes < kLargestProbeBytes) {
      const double growth = std::min(4.0, 1.3 * wanted / seconds);
      bytes = std::min(static_cast<uint64_t>(growth * static_cast<double>(bytes)), kLargestProbeBytes);
    }
    seconds = std::min(seconds, round_trip(to, bytes));
    announce(to, kNoMore);
    return {trip / 2, static_cast<double>(bytes) / std::max(seconds - trip, seconds / 2)};
  }

  Transport& group_;
  std::vector<std::byte> buffer_;
  std::vector<std::string> hosts_;
};

}  // namespace

void mark_slow_links(std::vector<LinkSpeed>& links) {
  constexpr double kLeastShareOfBandwidth = 0.5;
  constexpr double kMostTimesTheLatency = 10;
  constexpr double kLatencyOfABusyHost = 5e-3;
  for (const bool same_host : {false, true}) {
    std::vector<double> latencies;
    std::vector<double> bandwidths;
    for (const LinkSpeed& link : links) {
      if (link.same_host == same_host) {
        latencies.push_back(link.latency_seconds);
        bandwidths.push_back(link.bytes_per_second);
      }
    }
    if (latencies.empty()) {
      continue;
    }
    const double least_bandwidth = kLeastShareOfBandwidth * upper_median(bandwidths);
    const double most_latency = std::max(kMostTimesTheLatency * upper_median(latencies), kLatencyOfABusyHost);
    for (LinkSpeed& link : links) {
      if (link.same_host == same_host) {
        link.slow = link.bytes_per_second < least_bandwidth || link.latency_seconds > most_latency;
      }
    }
  }
}

std::vector<LinkSpeed> measure_all_links(Transport& group) {
  const int size = group.size();
  LinkProbe probe(group);
  std::vector<LinkSpeed> links;
  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size; ++to) {
      if (from != to) {
        links.push_back(probe.link(from, to));
      }
    }
  }
  // Pairs whose ranks have the same sum, modulo the size, have no member in common.
  const bool in_turn = size <= kMostMembersInTurn;
  std::vector<std::vector<LinkSpeed*>> rounds(in_turn ? links.size() : 2 * size);
  for (size_t i = 0; i < links.size(); ++i) {
    const LinkSpeed& link = links[i];
    rounds[in_turn ? i : 2 * ((link.from + link.to) % size) + (link.from < link.to ? 0 : 1)].push_back(
        &links[i]);
  }
  for (const std::vector<LinkSpeed*>& round : rounds) {
    probe.measure(round);
  }
  // A moment's load on a host must not pass for a bad link.
  for (int retry = 0; retry < 2; ++retry) {
    mark_slow_links(links);
    for (LinkSpeed& link : links) {
      if (link.slow) {
        probe.measure({&link});
      }
    }
  }
  mark_slow_links(links);
  return links;
}

}  // namespace cnnbench
