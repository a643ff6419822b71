#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/join.h"
#include "cluster/transport.h"

namespace cnnbench::cluster {

// A carrier is a module that moves bytes between processes. Deadlines, heartbeats and the way that a group
// ends are the same for all, and are the job of join_mesh().

inline constexpr size_t kLargestHeartbeat = 4096;

struct Transfer {
  enum class Kind : uint8_t { kSend, kReceive, kAllReduce };

  Kind kind = Kind::kSend;
  int peer = 0;  // not for kAllReduce
  Channel channel = Channel::kControl;
  std::span<std::byte> bytes;
  uint64_t id = 0;
};

struct CarrierFacts {
  std::vector<std::string> names;  // by rank; empty to keep those that it was given
  std::string description;
  std::string all_reduce_name;  // empty if it takes no kAllReduce
};

// A carrier calls these from any thread. None of them calls it back.
class CarrierEvents {
 public:
  virtual ~CarrierEvents() = default;

  virtual void ready(CarrierFacts facts) = 0;
  virtual void arrived(int peer) = 0;
  // Why a peer has not arrived so far or, with its own rank, why the carrier is not ready.
  virtual void absent(int rank, std::string reason) = 0;

  virtual void heard(int peer, std::string_view heartbeat) = 0;
  virtual void bytes_came(int peer) = 0;
  virtual void finished(uint64_t transfer) = 0;

  virtual void lost(int peer) = 0;
  virtual void wrong_size(const Transfer& receive) = 0;
  virtual void broke(std::string reason) = 0;
};

// No call but stop() waits for anything.
class Carrier {
 public:
  virtual ~Carrier() = default;

  virtual void start(const Transfer& transfer) = 0;
  // Heartbeats keep their order, and never wait behind a transfer.
  virtual void notify(int peer, std::string heartbeat) = 0;
  // Gives up all transfers, and leaves. It waits at most about that long for its library.
  virtual void stop(bool in_good_order, double seconds) = 0;
};

struct CarrierModule {
  std::unique_ptr<Carrier> (*make)(const std::vector<Member>& members, int rank, const std::string& token,
                                   std::shared_ptr<CarrierEvents> events) = nullptr;
  std::string_view mpirun;
  bool is_open_mpi = false;
};

// For a carrier that must leave its library running, whose exit handlers might then hang or crash.
void skip_exit_handlers();

// A Transport between processes: one of the module's carriers, and a thread that watches over the peers.
// Returns when all have turned up.
std::unique_ptr<Transport> join_mesh(const CarrierModule& module, const std::vector<Member>& members,
                                     int rank, const JoinOptions& options);

}  // namespace cnnbench::cluster
