#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cluster/carrier.h"
#include "cluster/join.h"
#include "cluster/notice.h"

namespace cnnbench {

// What one member knows of its group, and what follows from that: the notices that are due, and when the
// group has ended and through whom. It has no thread, lock or clock of its own.
//
// An end, good or bad, is passed on by all who hear of it, and a member leaves only once its peers have
// answered in kind. So nobody blames a peer that merely left first.
class PeerWatch {
 public:
  PeerWatch(std::vector<std::string> names, int rank, Deadlines deadlines);

  const std::string& name(int rank) const { return peers_.at(rank).name; }

  void ready(const std::vector<std::string>& names);
  void arrived(int peer);
  void absent(int rank, std::string reason) { peers_[rank].absence = std::move(reason); }
  bool has_formed() const { return missing_ == 0; }
  std::string who_is_missing() const;

  void heard(int peer, std::string_view bytes);
  void bytes_came(int peer);
  void lost(int peer);

  uint64_t begin(const Transfer& transfer);  // returns its id
  void finish(uint64_t id);
  bool is_pending(uint64_t id) const { return pending_.contains(id); }

  void stand_by() { stands_by_ = true; }  // see Transport
  void close();
  void fail(const std::string& failure);  // unless it has ended already

  // Lets time pass, and returns the notices to send, with their addressees.
  std::vector<std::pair<int, std::string>> advance(double seconds);

  bool is_ending() const { return standing_ >= Standing::kAllDone; }
  bool may_leave() const;
  // After a failure: this member and the neighbours that have answered, in order.
  std::vector<int> survivors() const;
  bool is_lost(int peer) const { return peers_[peer].lost_at.has_value(); }
  uint64_t moves() const { return moves_; }
  const std::string& failure() const { return failure_; }

 private:
  struct Peer {
    std::string name;
    std::string absence;
    bool arrived = false;
    std::optional<double> lost_at;
    double heard_at = 0;
    Notice said;  // its latest
    std::optional<double> told_at;
    Standing told = Standing::kComputing;
    TransferCounts counts;  // ours with it
  };

  int size() const { return static_cast<int>(peers_.size()); }
  bool is_neighbour(int peer) const;
  void end(Standing standing);
  void check_peers();
  void check_waits();
  std::string describe_stall() const;
  std::string listed(const std::vector<int>& ranks, bool with_absence) const;

  std::vector<Peer> peers_;  // this member too
  int rank_;
  Deadlines deadlines_;
  int missing_;
  double now_ = 0;

  std::map<uint64_t, Transfer> pending_;
  uint64_t next_id_ = 0;
  uint64_t all_reduces_ = 0;
  uint64_t moves_ = 0;
  double moved_at_ = 0;  // by anyone

  Standing standing_ = Standing::kComputing;
  bool stands_by_ = false;
  std::string failure_;
  double ended_at_ = 0;
};

}  // namespace cnnbench
