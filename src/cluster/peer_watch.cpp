#include "cluster/peer_watch.h"

#include <algorithm>
#include <cstdlib>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// In a larger group, signs of life between all pairs would be a load of their own.
constexpr int kNeighboursEachWay = 32;
constexpr double kNoticesPerSilence = 8;

// In seconds.
constexpr double kLongestNoticeGap = 1;
constexpr double kWaitForExplanation = 0.3;  // of a lost connection, which may have been closed over another
constexpr double kWaitForAnswers = 1;

}  // namespace

PeerWatch::PeerWatch(std::vector<std::string> names, int rank, Deadlines deadlines)
    : peers_(names.size()), rank_(rank), deadlines_(deadlines), missing_(size()) {
  for (size_t i = 0; i < names.size(); ++i) {
    peers_[i].name = std::move(names[i]);
  }
}

bool PeerWatch::is_neighbour(int peer) const {
  const int distance = std::abs(peer - rank_);
  return distance > 0 &&
         (peer == 0 || rank_ == 0 || std::min(distance, size() - distance) <= kNeighboursEachWay);
}

void PeerWatch::ready(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    peers_.at(i).name = names[i];
  }
  arrived(rank_);
}

void PeerWatch::arrived(int peer) {
  missing_ -= std::exchange(peers_[peer].arrived, true) ? 0 : 1;
  peers_[peer].heard_at = now_;
}

std::string PeerWatch::listed(const std::vector<int>& ranks, bool with_absence) const {
  constexpr size_t kMostNames = 6;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranks.size(), kMostNames); ++i) {
    const Peer& peer = peers_[ranks[i]];
    names.push_back(peer.name + (with_absence && !peer.absence.empty() ? " [" + peer.absence + "]" : ""));
  }
  return join(names, ", ") +
         (ranks.size() > kMostNames ? formatted(" and {} more", ranks.size() - kMostNames) : "");
}

std::string PeerWatch::who_is_missing() const {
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

void PeerWatch::heard(int peer, std::string_view bytes) {
  const std::optional<Notice> notice = decode_notice(bytes);
  if (!notice) {
    fail(formatted("{} sent {} something that makes no sense. Run the same version of cnnbench everywhere.",
                   name(peer), name(rank_)));
    return;
  }
  if (notice->moves != peers_[peer].said.moves) {
    moved_at_ = now_;
  }
  peers_[peer].heard_at = now_;
  peers_[peer].said = *notice;
  if (notice->standing == Standing::kFailed) {
    fail(notice->failure);
  } else if (notice->standing == Standing::kAllDone && standing_ < Standing::kClosing) {
    fail(formatted("{} has left the job before {} was done.", name(peer), name(rank_)));
  } else if (notice->standing == Standing::kAllDone) {
    end(Standing::kAllDone);
  }
}

void PeerWatch::bytes_came(int peer) {
  peers_[peer].heard_at = moved_at_ = now_;
  ++moves_;
}

void PeerWatch::lost(int peer) { peers_[peer].lost_at = peers_[peer].lost_at.value_or(now_); }

uint64_t PeerWatch::begin(const Transfer& transfer) {
  TransferCounts& counts = peers_.at(transfer.peer).counts;
  ++(transfer.kind == Transfer::Kind::kSend      ? counts.sends
     : transfer.kind == Transfer::Kind::kReceive ? counts.receives
                                                 : all_reduces_);
  moved_at_ = now_;
  pending_[next_id_] = transfer;
  return next_id_++;
}

void PeerWatch::finish(uint64_t id) {
  pending_.erase(id);
  moved_at_ = now_;
  ++moves_;
}

void PeerWatch::close() {
  standing_ = std::max(standing_, Standing::kClosing);
  moved_at_ = now_;
}

void PeerWatch::end(Standing standing) {
  if (!is_ending()) {
    standing_ = standing;
    ended_at_ = now_;
  }
}

void PeerWatch::fail(const std::string& failure) {
  if (!is_ending()) {
    failure_ = failure;
    end(Standing::kFailed);
  }
}

void PeerWatch::check_peers() {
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
          formatted("{} has given no sign of life for {:g} s: it is frozen, dead or cut off. If it is only "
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

std::string PeerWatch::describe_stall() const {
  // Whoever this member waits for may be waiting too. The cause is one that is not.
  std::vector<int> busy;
  for (int peer = 0; peer < size(); ++peer) {
    if (is_neighbour(peer) && peers_[peer].said.standing == Standing::kComputing) {
      busy.push_back(peer);
    }
  }
  if (!busy.empty()) {
    return listed(busy, /*with_absence=*/false) + ", alive but busy or stuck";
  }
  const bool for_one = !pending_.empty() && pending_.begin()->second.kind != Transfer::Kind::kAllReduce;
  return for_one ? name(pending_.begin()->second.peer) + ", which waits too" : "the others, which wait too";
}

void PeerWatch::check_waits() {
  for (int peer = 0; peer < size(); ++peer) {
    const TransferCounts& ours = peers_[peer].counts;
    const Notice& said = peers_[peer].said;
    if (said.standing == Standing::kClosing &&
        (ours.receives > said.counts.sends || ours.sends > said.counts.receives ||
         all_reduces_ > said.counts.all_reduces)) {
      fail(formatted("{} has finished, but {} has more to exchange with it. Give both the same flags.",
                     name(peer), name(rank_)));
    }
  }
  const bool waits = !pending_.empty() || (standing_ == Standing::kClosing && !stands_by_);
  if (waits && now_ - moved_at_ > deadlines_.message) {
    fail(formatted(
        "no message has moved for {:g} s, while {} waited for {}. If the work takes that long, raise "
        "--message_timeout_secs.",
        deadlines_.message, name(rank_), describe_stall()));
  }
  const auto is_closing = [](const Peer& peer) { return peer.said.standing == Standing::kClosing; };
  if (rank_ == 0 && standing_ == Standing::kClosing &&
      std::all_of(peers_.begin() + 1, peers_.end(), is_closing)) {
    end(Standing::kAllDone);
  }
}

std::vector<std::pair<int, std::string>> PeerWatch::advance(double seconds) {
  now_ += seconds;
  if (!is_ending()) {
    check_peers();
    check_waits();
  }
  const double patience = std::min(deadlines_.silence, deadlines_.message);
  Notice notice{.standing = pending_.empty() ? standing_ : std::max(standing_, Standing::kWaiting),
                .silence_ms = static_cast<uint64_t>(patience * 1000),
                .moves = moves_,
                .failure = failure_};
  std::vector<std::pair<int, std::string>> due;
  for (int rank = 0; rank < size(); ++rank) {
    Peer& peer = peers_[rank];
    if (!is_neighbour(rank) || !peer.arrived || peer.told >= Standing::kAllDone) {
      continue;
    }
    // Processes may have been given different deadlines, and the shorter one sets the pace.
    const double its_patience =
        peer.said.silence_ms > 0 ? static_cast<double>(peer.said.silence_ms) / 1000 : patience;
    const double gap = std::min(kLongestNoticeGap, std::min(patience, its_patience) / kNoticesPerSilence);
    if (!peer.told_at || now_ - *peer.told_at >= gap ||
        (standing_ >= Standing::kClosing && peer.told != standing_)) {
      notice.counts = {peer.counts.sends, peer.counts.receives, all_reduces_};
      due.emplace_back(rank, encode_notice(notice));
      peer.told_at = now_;
      peer.told = notice.standing;
    }
  }
  return due;
}

std::vector<int> PeerWatch::survivors() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size() && !failure_.empty(); ++rank) {
    if (rank == rank_ || peers_[rank].said.standing == Standing::kFailed) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

bool PeerWatch::may_leave() const {
  if (!is_ending()) {
    return false;
  }
  for (int rank = 0; rank < size(); ++rank) {
    const Peer& peer = peers_[rank];
    if (is_neighbour(rank) && peer.arrived && !peer.lost_at && peer.said.standing < Standing::kAllDone) {
      return now_ - ended_at_ > (failure_.empty() ? deadlines_.silence : kWaitForAnswers);
    }
  }
  return true;
}

}  // namespace cnnbench
