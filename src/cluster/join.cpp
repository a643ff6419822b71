#include "cluster/join.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/child_process.h"
#include "base/error.h"
#include "base/format.h"
#include "base/module.h"
#include "cluster/address.h"
#include "cluster/launcher.h"
#include "cluster/mesh.h"

namespace cnnbench {
namespace {

const CarrierModule& mpi_module() {
  const ModuleName name{.file = "mpi", .what = "the MPI transport", .remedy = "See docs/networks.md."};
  const auto& module = load_module_as<CarrierModule>(name);
  // Open MPI refuses to start without one, though it only looks there for settings.
  setenv("HOME", "/dev/null", /*replace=*/0);
  return module;
}

const CarrierModule& grpc_module() {
  return load_module_as<CarrierModule>(
      {.file = "grpc", .what = "the gRPC transport", .remedy = "See docs/networks.md."});
}

}  // namespace

void check_members(const std::vector<Member>& members) {
  std::set<std::string> addresses;
  for (const Member& member : members) {
    if (!parse_address(member.address)) {
      throw UsageError(
          formatted("the address of {}, '{}', is not HOST:PORT with a port from 1 to 65535. Write it "
                    "as in node7:2222 or [::1]:2222.",
                    member.name, member.address));
    }
    if (!addresses.insert(member.address).second) {
      throw UsageError(
          formatted("the address of {}, '{}', is listed twice. Give each process a port of its own.",
                    member.name, member.address));
    }
  }
}

std::unique_ptr<Transport> join_hosts(const std::vector<Member>& members, int rank,
                                      const JoinOptions& options) {
  check_members(members);
  return join_mesh(grpc_module(), members, rank, options);
}

std::unique_ptr<Transport> join_launched_ranks(const JoinOptions& options) {
  const Launch launch = current_launch();
  require_joinable(launch);
  std::vector<Member> members(launch.ranks);
  for (int rank = 0; rank < launch.ranks; ++rank) {
    members[rank].name = formatted("rank {}", rank);
  }
  return join_mesh(mpi_module(), members, launch.rank, options);
}

std::string matching_mpirun() {
  const std::string_view mpirun = mpi_module().mpirun;
  if (mpirun.empty()) {
    throw RunError("the MPI that cnnbench was built with has no mpirun. Start the ranks with srun.");
  }
  const std::filesystem::path bundled = bundled_file("mpi", "bin/mpirun");
  // A package names it relative to the program.
  return bundled.empty() ? own_program().parent_path() / mpirun : bundled;
}

std::vector<std::string> local_mpirun_command(int ranks) {
  std::vector<std::string> words = {matching_mpirun(), "-n", std::to_string(ranks)};
  if (mpi_module().is_open_mpi) {
    words.insert(words.end(), {"--oversubscribe", "--bind-to", "none", "--mca", "btl_tcp_if_include", "lo"});
    if (geteuid() == 0) {
      words.emplace_back("--allow-run-as-root");
    }
  }
  return words;
}

}  // namespace cnnbench
