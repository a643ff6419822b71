#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cluster/transport.h"

namespace cnnbench {

// In seconds.
struct Deadlines {
  double start = 300;     // for every member to turn up
  double silence = 60;    // for a sign of life, which a process gives even while it computes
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

// For threads of this process, one for each name. There is no deadline, and close() does not wait.
std::vector<std::unique_ptr<Transport>> make_local_group(const std::vector<std::string>& names);

// These ranks of `whole`, which must outlive it, numbered from 0. Closing it does nothing.
std::unique_ptr<Transport> make_subgroup(Transport& whole, std::vector<int> ranks);

}  // namespace cnnbench
