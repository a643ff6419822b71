#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/transport.h"

namespace cnnbench::cluster {

struct Address {
  std::string host;  // an IPv6 address without its brackets
  int port = 0;

  bool is_ipv6() const { return host.find(':') != std::string::npos; }
  std::string text() const;
};

// Empty unless the text is HOST:PORT or [IPV6]:PORT.
std::optional<Address> parse_address(std::string_view text);

struct Resolution {
  std::vector<Address> numeric;
  std::string error;  // if there are none
};

// Through the system's resolver, which may take long.
Resolution resolve(const Address& address);

// The errno with which listening on a numeric address would fail, or 0.
int listening_error(const Address& address);

// In seconds.
struct Deadlines {
  double start = 300;     // for every member to turn up
  double silence = 60;    // for a heartbeat, which a process sends even while it computes
  double message = 1800;  // for any message to move in the group, while a member waits for one or for the end
};

struct JoinOptions {
  Deadlines deadlines;
  std::string token;  // a secret that makes join_hosts() use TLS; empty for none
  // Called once, on a thread of the transport, when the group fails through another member after it has
  // formed. The others have been told by then, so it may end the process.
  std::function<void(const std::string& reason)> on_failure;
  // Called now and then while members are missing, with a sentence that names them.
  std::function<void(const std::string& note)> on_wait;
};

struct Member {
  std::string name;     // as in "worker 1"
  std::string address;  // HOST:PORT, where it listens. Ranks of a launcher have none.
};

// Throws a UsageError unless the addresses are well formed and differ. Looks up no name.
void check_members(const std::vector<Member>& members);

// Over gRPC. Every member gives the same list. Each must answer at its own address to be admitted. Returns
// when all have turned up.
std::unique_ptr<Transport> join_hosts(const std::vector<Member>& members, int rank,
                                      const JoinOptions& options);

// Over MPI: the ranks that mpirun or srun started.
std::unique_ptr<Transport> join_launched_ranks(const JoinOptions& options);

// The mpirun of the MPI that join_launched_ranks() uses. Both of these set that up first, if need be.
std::string matching_mpirun();
// The words before a program's own that start it as so many ranks on this machine, none bound to a core.
std::vector<std::string> local_mpirun_command(int ranks);

// Two members of a list of hosts share a stream for each channel, and a last one for heartbeats. The one with
// the higher rank calls the other, and opens each stream with a handshake.
inline constexpr int kLanesPerPeer = 4;

// A line of ASCII with the version of the protocol, a digest of the members, the two ranks and 128 random
// bits. Only the two ever see it, so it serves as the caller's password once the caller's address has
// confirmed it.
std::string new_handshake(const std::vector<Member>& members, int caller, int callee);

struct HandshakeCheck {
  std::optional<int> caller;  // the other member that it claims to come from
  // Empty if that member would be welcome. Both read on after "because ".
  std::string fault;
  std::string explanation;  // only for a caller that has proven its address
};

HandshakeCheck check_handshake(std::string_view text, const std::vector<Member>& members, int own_rank);

}  // namespace cnnbench::cluster
