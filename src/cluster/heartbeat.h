#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cluster/join.h"
#include "cluster/mesh.h"

namespace cnnbench::cluster {

// The transfers that one member has begun with another, and with all.
struct TransferCounts {
  uint64_t sends = 0;
  uint64_t receives = 0;
  uint64_t all_reduces = 0;
};

// A working member alternates between kComputing and kWaiting. kAllDone and kFailed are final, and hold for
// the whole group.
enum class MemberState : uint8_t { kComputing, kWaiting, kClosing, kAllDone, kFailed };

// What a member tells another about itself, several times within each deadline.
struct Heartbeat {
  MemberState state = MemberState::kComputing;
  uint64_t silence_ms = 0;  // its deadline for hearing from the other
  uint64_t moves = 0;       // grows whenever one of its transfers makes progress
  TransferCounts counts;
  std::string failure;
};

// At most kLargestHeartbeat bytes: a long failure is cut.
std::string encode_heartbeat(const Heartbeat& heartbeat);
// Empty unless the bytes are a heartbeat.
std::optional<Heartbeat> decode_heartbeat(std::string_view bytes);

// For text from another process, which must not steer the terminal.
std::string without_control_characters(std::string_view text);

// What one member knows of its group, and what follows from that: the heartbeats that are due, and when the
// group has ended and through whom. It has no thread, lock or clock of its own.
//
// An end, good or bad, is passed on by all who hear of it, and a member leaves only once its peers have
// answered in kind. So nobody blames a peer that merely left first.
class FailureDetector {
 public:
  FailureDetector(std::vector<std::string> names, int rank, Deadlines deadlines);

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

  // Lets time pass, and returns the heartbeats to send, with their addressees.
  std::vector<std::pair<int, std::string>> advance(double seconds);

  bool is_ending() const { return state_ >= MemberState::kAllDone; }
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
    Heartbeat said;  // its latest
    std::optional<double> told_at;
    MemberState told = MemberState::kComputing;
    TransferCounts counts;  // ours with it
  };

  int size() const { return static_cast<int>(peers_.size()); }
  bool is_neighbour(int peer) const;
  void end(MemberState state);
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

  MemberState state_ = MemberState::kComputing;
  bool stands_by_ = false;
  std::string failure_;
  double ended_at_ = 0;
};

}  // namespace cnnbench::cluster
