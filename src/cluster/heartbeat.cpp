#include "cluster/heartbeat.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "cluster/mesh.h"

namespace cnnbench::cluster {
namespace {

using HeartbeatHead = std::array<uint64_t, 6>;

}  // namespace

std::string encode_heartbeat(const Heartbeat& heartbeat) {
  const HeartbeatHead head = {static_cast<uint64_t>(heartbeat.state),
                              heartbeat.silence_ms,
                              heartbeat.moves,
                              heartbeat.counts.sends,
                              heartbeat.counts.receives,
                              heartbeat.counts.all_reduces};
  return std::string(reinterpret_cast<const char*>(head.data()), sizeof head) +
         heartbeat.failure.substr(0, kLargestHeartbeat - sizeof head);
}

std::optional<Heartbeat> decode_heartbeat(std::string_view bytes) {
  HeartbeatHead head;
  if (bytes.size() < sizeof head || bytes.size() > kLargestHeartbeat) {
    return std::nullopt;
  }
  std::memcpy(head.data(), bytes.data(), sizeof head);
  const bool failed = head[0] == static_cast<uint64_t>(MemberState::kFailed);
  if (head[0] > static_cast<uint64_t>(MemberState::kFailed) || failed != (bytes.size() > sizeof head)) {
    return std::nullopt;
  }
  return Heartbeat{.state = static_cast<MemberState>(head[0]),
                   .silence_ms = head[1],
                   .moves = head[2],
                   .counts = {head[3], head[4], head[5]},
                   .failure = without_control_characters(bytes.substr(sizeof head))};
}

std::string without_control_characters(std::string_view text) {
  std::string clean(text);
  std::ranges::replace_if(
      clean, [](unsigned char byte) { return (byte < ' ' && byte != '\n') || byte == 0x7F; }, '?');
  return clean;
}

namespace {

// In a larger group, heartbeats between all pairs would be a load of their own.
constexpr int kNeighboursEachWay = 32;
constexpr double kHeartbeatsPerSilence = 8;

// In seconds.
constexpr double kLongestHeartbeatGap = 1;
constexpr double kWaitForExplanation = 0.3;  // of a lost connection, which may have been closed over another
constexpr double kWaitForAnswers = 1;

}  // namespace

FailureDetector::FailureDetector(std::vector<std::string> names, int rank, Deadlines deadlines)
    : peers_(names.size()), rank_(rank), deadlines_(deadlines), missing_(size()) {
  for (size_t i = 0; i < names.size(); ++i) {
    peers_[i].name = std::move(names[i]);
  }
}

bool FailureDetector::is_neighbour(int peer) const {
  const int distance = std::abs(peer - rank_);
  return distance > 0 &&
         (peer == 0 || rank_ == 0 || std::min(distance, size() - distance) <= kNeighboursEachWay);
}

void FailureDetector::ready(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    peers_.at(i).name = names[i];
  }
  arrived(rank_);
}

void FailureDetector::arrived(int peer) {
  missing_ -= std::exchange(peers_[peer].arrived, true) ? 0 : 1;
  peers_[peer].heard_at = now_;
}

std::string FailureDetector::listed(const std::vector<int>& ranks, bool with_absence) const {
  constexpr size_t kMostNames = 6;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranks.size(), kMostNames); ++i) {
    const Peer& peer = peers_[ranks[i]];
    names.push_back(peer.name + (with_absence && !peer.absence.empty() ? " [" + peer.absence + "]" : ""));
  }
  return join(names, ", ") +
         (ranks.size() > kMostNames ? formatted(" and {} more", ranks.size() - kMostNames) : "");
}

std::string FailureDetector::who_is_missing() const {
  if (!peers_[rank_].arrived) {
    return peers_[rank_].absence.empty() ? "its transport to start" : peers_[rank_].absence;
  }
  std::vector<int> missing;
  for (int peer = 0; peer < size(); ++peer) {
    if (!peers_[peer].arrived) {
      missing.push_back(peer);
    }
  }
  return listed(missing, /*with_absence=*/true);
}

void FailureDetector::heard(int peer, std::string_view bytes) {
  const std::optional<Heartbeat> heartbeat = decode_heartbeat(bytes);
  if (!heartbeat) {
    fail(formatted("{} sent {} something that makes no sense. Run the same version of cnnbench everywhere.",
                   name(peer), name(rank_)));
    return;
  }
  if (heartbeat->moves != peers_[peer].said.moves) {
    moved_at_ = now_;
  }
  peers_[peer].heard_at = now_;
  peers_[peer].said = *heartbeat;
  if (heartbeat->state == MemberState::kFailed) {
    fail(heartbeat->failure);
  } else if (heartbeat->state == MemberState::kAllDone && state_ < MemberState::kClosing) {
    fail(formatted("{} has left the job before {} was done.", name(peer), name(rank_)));
  } else if (heartbeat->state == MemberState::kAllDone) {
    end(MemberState::kAllDone);
  }
}

void FailureDetector::bytes_came(int peer) {
  peers_[peer].heard_at = moved_at_ = now_;
  ++moves_;
}

void FailureDetector::lost(int peer) { peers_[peer].lost_at = peers_[peer].lost_at.value_or(now_); }

uint64_t FailureDetector::begin(const Transfer& transfer) {
  TransferCounts& counts = peers_.at(transfer.peer).counts;
  ++(transfer.kind == Transfer::Kind::kSend      ? counts.sends
     : transfer.kind == Transfer::Kind::kReceive ? counts.receives
                                                 : all_reduces_);
  moved_at_ = now_;
  pending_[next_id_] = transfer;
  return next_id_++;
}

void FailureDetector::finish(uint64_t id) {
  pending_.erase(id);
  moved_at_ = now_;
  ++moves_;
}

void FailureDetector::close() {
  state_ = std::max(state_, MemberState::kClosing);
  moved_at_ = now_;
}

void FailureDetector::end(MemberState state) {
  if (!is_ending()) {
    state_ = state;
    ended_at_ = now_;
  }
}

void FailureDetector::fail(const std::string& failure) {
  if (!is_ending()) {
    failure_ = failure;
    end(MemberState::kFailed);
  }
}

void FailureDetector::check_peers() {
  const auto first_lost =
      std::ranges::min_element(peers_, {}, [&](const Peer& peer) { return peer.lost_at.value_or(now_); });
  if (now_ - first_lost->lost_at.value_or(now_) >= kWaitForExplanation) {
    fail(
        formatted("{} is gone: it has died, or its connection broke. See its own output.", first_lost->name));
  }
  for (int peer = 0; peer < size(); ++peer) {
    if (is_neighbour(peer) && peers_[peer].arrived && !peers_[peer].lost_at &&
        now_ - peers_[peer].heard_at > deadlines_.silence) {
      lost(peer);
      fail(
          formatted("{} has sent no heartbeat for {:g} s: it is frozen, dead or cut off. If it is only "
                    "overloaded, raise --peer_timeout_secs.",
                    name(peer), deadlines_.silence));
    }
  }
  if (!has_formed() && now_ > deadlines_.start) {
    fail(
        formatted("{} has waited {:g} s in vain for {}. Start every process of the job{}, or raise "
                  "--startup_timeout_secs.",
                  name(rank_), deadlines_.start, who_is_missing(),
                  peers_[rank_].arrived ? " with the same lists of hosts" : ""));
  }
}

std::string FailureDetector::describe_stall() const {
  // Whoever this member waits for may be waiting too. The cause is one that is not.
  std::vector<int> busy;
  for (int peer = 0; peer < size(); ++peer) {
    if (is_neighbour(peer) && peers_[peer].said.state == MemberState::kComputing) {
      busy.push_back(peer);
    }
  }
  if (!busy.empty()) {
    return listed(busy, /*with_absence=*/false) + ", alive but busy or stuck";
  }
  const bool for_one = !pending_.empty() && pending_.begin()->second.kind != Transfer::Kind::kAllReduce;
  return for_one ? name(pending_.begin()->second.peer) + ", which waits too" : "the others, which wait too";
}

void FailureDetector::check_waits() {
  for (int peer = 0; peer < size(); ++peer) {
    const TransferCounts& ours = peers_[peer].counts;
    const Heartbeat& said = peers_[peer].said;
    if (said.state == MemberState::kClosing &&
        (ours.receives > said.counts.sends || ours.sends > said.counts.receives ||
         all_reduces_ > said.counts.all_reduces)) {
      fail(formatted("{} has finished, but {} has more to exchange with it. Give both the same flags.",
                     name(peer), name(rank_)));
    }
  }
  const bool waits = !pending_.empty() || (state_ == MemberState::kClosing && !stands_by_);
  if (waits && now_ - moved_at_ > deadlines_.message) {
    fail(formatted(
        "no message has moved for {:g} s, while {} waited for {}. If the work takes that long, raise "
        "--message_timeout_secs.",
        deadlines_.message, name(rank_), describe_stall()));
  }
  const auto is_closing = [](const Peer& peer) { return peer.said.state == MemberState::kClosing; };
  if (rank_ == 0 && state_ == MemberState::kClosing &&
      std::all_of(peers_.begin() + 1, peers_.end(), is_closing)) {
    end(MemberState::kAllDone);
  }
}

std::vector<std::pair<int, std::string>> FailureDetector::advance(double seconds) {
  now_ += seconds;
  if (!is_ending()) {
    check_peers();
    check_waits();
  }
  const double patience = std::min(deadlines_.silence, deadlines_.message);
  Heartbeat heartbeat{.state = pending_.empty() ? state_ : std::max(state_, MemberState::kWaiting),
                      .silence_ms = static_cast<uint64_t>(patience * 1000),
                      .moves = moves_,
                      .failure = failure_};
  std::vector<std::pair<int, std::string>> due;
  for (int rank = 0; rank < size(); ++rank) {
    Peer& peer = peers_[rank];
    if (!is_neighbour(rank) || !peer.arrived || peer.told >= MemberState::kAllDone) {
      continue;
    }
    // Processes may have been given different deadlines, and the shorter one sets the pace.
    const double its_patience =
        peer.said.silence_ms > 0 ? static_cast<double>(peer.said.silence_ms) / 1000 : patience;
    const double gap =
        std::min(kLongestHeartbeatGap, std::min(patience, its_patience) / kHeartbeatsPerSilence);
    if (!peer.told_at || now_ - *peer.told_at >= gap ||
        (state_ >= MemberState::kClosing && peer.told != state_)) {
      heartbeat.counts = {peer.counts.sends, peer.counts.receives, all_reduces_};
      due.emplace_back(rank, encode_heartbeat(heartbeat));
      peer.told_at = now_;
      peer.told = heartbeat.state;
    }
  }
  return due;
}

std::vector<int> FailureDetector::survivors() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size() && !failure_.empty(); ++rank) {
    if (rank == rank_ || peers_[rank].said.state == MemberState::kFailed) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

bool FailureDetector::may_leave() const {
  if (!is_ending()) {
    return false;
  }
  for (int rank = 0; rank < size(); ++rank) {
    const Peer& peer = peers_[rank];
    if (is_neighbour(rank) && peer.arrived && !peer.lost_at && peer.said.state < MemberState::kAllDone) {
      return now_ - ended_at_ > (failure_.empty() ? deadlines_.silence : kWaitForAnswers);
    }
  }
  return true;
}

}  // namespace cnnbench::cluster
