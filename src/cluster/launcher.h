#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::cluster {

// Where mpirun, srun or one of their kin has put this process.
struct Launch {
  std::string_view launcher;  // as in "Open MPI's mpirun"; empty if none started it
  int ranks = 1;
  int rank = 0;
  int local_ranks = 1;  // on this machine
  int local_rank = 0;
  bool serves_mpi = true;
  // Not every launcher says. The counts are then the least that its other variables allow.
  bool knows_ranks = true;
  bool knows_local_rank = true;
};

// From the environment alone: it loads no MPI.
Launch current_launch();

// Throws a UsageError if the launcher's ranks cannot form one job.
void require_joinable(const Launch& launch);

// The first of `wanted` consecutive GPUs for this rank, among the `visible` ones. Empty if the ranks of its
// machine cannot be told apart, or too few are left for it.
std::optional<int> first_gpu_of_rank(const Launch& launch, int wanted, int visible);

// The beginnings of the environment's entries that tell a process that a launcher started it.
std::vector<std::string> launcher_variables();

}  // namespace cnnbench::cluster
