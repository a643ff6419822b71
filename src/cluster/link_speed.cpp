#include "cluster/link_speed.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>

#include "base/clock.h"
#include "base/files.h"
#include "base/resources.h"
#include "base/statistics.h"
#include "cluster/collectives.h"

namespace cnnbench::cluster {
namespace {

constexpr uint64_t kFirstProbeBytes = 64 << 10;
constexpr uint64_t kLargestProbeBytes = 16 << 20;
constexpr double kLatencySeconds = 0.02;
constexpr double kLeastProbeSeconds = 0.08;  // long beside a time slice, and beside a rate limit's burst
constexpr int kMostMembersInTurn = 16;

// Cloned machines may have one name, and containers reach each other through a network of their own.
std::string network_identity() {
  std::error_code ignored;
  return host_name() + read_file_if_present("/proc/sys/kernel/random/boot_id").value_or("") +
         std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
}

class LinkProbe {
 public:
  explicit LinkProbe(Transport& group) : group_(group), buffer_(kLargestProbeBytes) {
    hosts_ = all_gather(group, network_identity());
  }

  LinkSpeed link(int from, int to) const {
    return {.from = from, .to = to, .same_host = hosts_[from] == hosts_[to]};
  }

  // Measures them at once, so no member may be in two. Figures that a link has already can only get better.
  void measure(const std::vector<LinkSpeed*>& links) {
    Figures figures;
    for (const LinkSpeed* link : links) {
      if (link->from == group_.rank()) {
        figures = time_sending(link->to);
      } else if (link->to == group_.rank()) {
        answer(link->from);
      }
    }
    const std::vector<Figures> all = all_gather(group_, figures);
    for (LinkSpeed* link : links) {
      const auto [latency, bandwidth] = all[link->from];
      link->latency_seconds = link->bytes_per_second > 0 ? std::min(link->latency_seconds, latency) : latency;
      link->bytes_per_second = std::max(link->bytes_per_second, bandwidth);
    }
  }

 private:
  struct Figures {
    double latency_seconds = 0;
    double bytes_per_second = 0;
  };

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

  Figures time_sending(int to) {
    round_trip(to, 0);
    std::vector<double> trips;
    for (const Stopwatch time; trips.size() < 3 || (trips.size() < 15 && time.seconds() < kLatencySeconds);) {
      trips.push_back(round_trip(to, 0));
    }
    const double trip = median(trips);
    // Growing opens the windows, and uses up the burst that a rate limit allows.
    const double wanted = std::max(kLeastProbeSeconds, 8 * trip);
    uint64_t bytes = kFirstProbeBytes;
    double seconds = 0;
    while ((seconds = round_trip(to, bytes)) < wanted && bytes < kLargestProbeBytes) {
      const double growth = std::min(4.0, 1.3 * wanted / seconds);
      bytes = std::min(static_cast<uint64_t>(growth * static_cast<double>(bytes)), kLargestProbeBytes);
    }
    const Stopwatch repeating;
    do {
      seconds = std::min(seconds, round_trip(to, bytes));
    } while (repeating.seconds() < kLeastProbeSeconds / 2);
    announce(to, kNoMore);
    return {trip / 2, static_cast<double>(bytes) / std::max(seconds - std::ranges::min(trips), seconds / 2)};
  }

  Transport& group_;
  std::vector<std::byte> buffer_;
  std::vector<std::string> hosts_;
};

std::vector<LinkSpeed*> links_of_kind(std::vector<LinkSpeed>& links, bool same_host) {
  std::vector<LinkSpeed*> kind;
  for (LinkSpeed& link : links) {
    if (link.same_host == same_host) {
      kind.push_back(&link);
    }
  }
  return kind;
}

// The link that shows what those of its kind can do, with the latency that they can have. Between hosts it is
// one of the best, since one bad host among three slows most links. Within a host it is the median, since
// some cores are closer than others by design.
LinkSpeed standard_of(std::vector<LinkSpeed*> kind) {
  constexpr size_t kLinksPerLuckyOne = 16;
  const size_t place = kind.front()->same_host ? (kind.size() - 1) / 2 : kind.size() / kLinksPerLuckyOne;
  std::ranges::sort(kind, std::less(), &LinkSpeed::latency_seconds);
  const double latency = kind[place]->latency_seconds;
  std::ranges::sort(kind, std::greater(), &LinkSpeed::bytes_per_second);
  LinkSpeed standard = *kind[place];
  standard.latency_seconds = latency;
  return standard;
}

bool falls_short(const LinkSpeed& link, const LinkSpeed& standard) {
  constexpr double kLeastShareOfBandwidth = 0.65;  // well above a half, which noise must not hide
  constexpr double kMostTimesTheLatency = 10;
  constexpr double kLatencyOfABusyHost = 5e-3;
  return link.bytes_per_second < kLeastShareOfBandwidth * standard.bytes_per_second ||
         link.latency_seconds >
             std::max(kMostTimesTheLatency * standard.latency_seconds, kLatencyOfABusyHost);
}

void mark_slow_of_kind(const std::vector<LinkSpeed*>& kind, const MeasureLink& measure) {
  constexpr size_t kManySuspects = 100;
  LinkSpeed standard = standard_of(kind);
  std::vector<LinkSpeed*> suspects = kind;
  const auto clear_sound_links = [&] {
    std::erase_if(suspects, [&](const LinkSpeed* link) { return !falls_short(*link, standard); });
  };
  clear_sound_links();
  // Neither a moment's load on a host, nor the standard's luck, may pass for a bad link. So the standard is
  // measured afresh in turn with the suspects, and its second best figure must still beat their best.
  std::vector<double> repeated;
  for (int retries = suspects.size() > kManySuspects ? 2 : 5; retries > 0 && !suspects.empty(); --retries) {
    LinkSpeed afresh{.from = standard.from, .to = standard.to};
    measure(afresh);
    repeated.push_back(afresh.bytes_per_second);
    for (LinkSpeed* link : suspects) {
      measure(*link);
    }
    clear_sound_links();
  }
  if (!suspects.empty()) {
    std::ranges::sort(repeated, std::greater());
    standard.bytes_per_second = repeated[1];
    clear_sound_links();
  }
  for (LinkSpeed* link : suspects) {
    link->slow = true;
  }
}

}  // namespace

void mark_slow_links(std::vector<LinkSpeed>& links, const MeasureLink& measure) {
  for (const bool same_host : {false, true}) {
    if (const std::vector<LinkSpeed*> kind = links_of_kind(links, same_host); !kind.empty()) {
      mark_slow_of_kind(kind, measure);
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
  mark_slow_links(links, [&](LinkSpeed& link) { probe.measure({&link}); });
  return links;
}

}  // namespace cnnbench::cluster
