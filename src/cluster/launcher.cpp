#include "cluster/launcher.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench::cluster {
namespace {

constexpr int kMostRanks = 1 << 20;

// For a launcher that does not say how many ranks it has started.
constexpr const char* kRanksByHand = "CNNBENCH_RANKS";

// A name is empty if the launcher has no such variable.
struct LauncherVariables {
  std::string_view launcher;
  const char* ranks = "";
  const char* rank = "";
  const char* local_ranks = "";
  const char* local_rank = "";
};

constexpr std::string_view kPmiLauncher = "a PMI launcher (MPICH, Intel MPI or srun)";

// The first that is present counts. srun comes after the launchers that start their daemons with it.
// SLURM_NTASKS is also set where srun started nothing.
constexpr LauncherVariables kMpiLaunchers[] = {
    {"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MVAPICH's mpirun", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_SIZE",
     "MV2_COMM_WORLD_LOCAL_RANK"},
    {kPmiLauncher, "PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    {kPmiLauncher, "PMI_SIZE", "PMI_RANK", "PMI_LOCAL_SIZE", "PMI_LOCAL_RANK"},  // Cray's
    {"jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_SIZE",
     "JSM_NAMESPACE_LOCAL_RANK"},
    {"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", "", "FLUX_TASK_LOCAL_ID"},
    {"HPE's PALS", "", "PALS_RANKID", "PALS_LOCAL_SIZE", "PALS_LOCAL_RANKID"},
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "", "SLURM_LOCALID"},
    {"aprun", "", "ALPS_APP_PE"},
    {"Hydra's mpiexec", "", "PMI_ID", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},  // with -pmi-port
    {"a PMIx launcher", "", "PMIX_RANK"},
};

constexpr LauncherVariables kLaunchersWithoutMpi[] = {
    {"horovodrun with Gloo", "HOROVOD_SIZE", "HOROVOD_RANK", "HOROVOD_LOCAL_SIZE", "HOROVOD_LOCAL_RANK"},
    {"torchrun", "WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK"},
};

std::string_view variable_text(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

std::optional<int> leading_count(std::string_view text) {
  const std::optional<int64_t> count = leading_number(text);
  return count ? std::optional<int>(std::min<int64_t>(*count, kMostRanks)) : std::nullopt;
}

std::optional<int> count_in(const char* name) { return leading_count(variable_text(name)); }

// Slurm lists every node's tasks, as in "2(x3),1".
int slurm_tasks_on_this_node() {
  int node = count_in("SLURM_NODEID").value_or(0);
  for (const std::string& run : split(variable_text("SLURM_STEP_TASKS_PER_NODE"), ',')) {
    const size_t times = run.find('x');
    node -= times == std::string::npos ? 1 : leading_count(run.substr(times + 1)).value_or(1);
    if (node < 0) {
      return leading_count(run).value_or(1);
    }
  }
  return 1;
}

// `place` has the local rank. It may be another launcher than `names`, such as PALS behind PMI's variables.
Launch read_launch(const LauncherVariables& names, const LauncherVariables& place) {
  const std::optional<int> ranks = count_in(*names.ranks == '\0' ? kRanksByHand : names.ranks);
  const std::optional<int> local_rank = count_in(place.local_rank);
  const int local_ranks =
      place.launcher == "srun" ? slurm_tasks_on_this_node() : count_in(place.local_ranks).value_or(1);
  Launch launch{.launcher = names.launcher, .rank = count_in(names.rank).value_or(0)};
  launch.knows_ranks = ranks && (*names.ranks != '\0' || *ranks > launch.rank);
  launch.ranks = std::max(launch.knows_ranks ? *ranks : std::max(launch.rank + 1, local_ranks), 1);
  launch.rank = std::min(launch.rank, launch.ranks - 1);
  launch.knows_local_rank = local_rank || launch.ranks == 1;
  launch.local_rank = std::min(local_rank.value_or(0), launch.ranks - 1);
  launch.local_ranks = std::clamp(local_ranks, launch.local_rank + 1, launch.ranks);
  return launch;
}

Launch mpi_launch() {
  const auto* const names = std::ranges::find_if(kMpiLaunchers, [](const LauncherVariables& each) {
    return count_in(*each.ranks == '\0' ? each.rank : each.ranks).has_value();
  });
  if (names == std::end(kMpiLaunchers)) {
    return {};
  }
  // Variables with another rank are those of a launcher further out, which has started only a daemon.
  const auto* const place = std::find_if(names, std::end(kMpiLaunchers), [&](const LauncherVariables& each) {
    return count_in(each.local_rank) &&
           (!count_in(each.rank) || count_in(each.rank) == count_in(names->rank));
  });
  return read_launch(*names, place == std::end(kMpiLaunchers) ? *names : *place);
}

}  // namespace

Launch current_launch() {
  const Launch launch = mpi_launch();
  // These may run inside srun, and then have more ranks. With no more, a script has copied MPI's variables.
  for (const LauncherVariables& names : kLaunchersWithoutMpi) {
    // A PyTorchJob sets WORLD_SIZE and RANK for a whole pod, without having started this process.
    const bool is_present = names.launcher != "torchrun" || count_in(names.local_rank);
    Launch other = read_launch(names, names);
    const bool is_copy = !launch.knows_ranks && other.rank == launch.rank;
    if (is_present && other.knows_ranks && (is_copy || other.ranks > launch.ranks)) {
      other.launcher = is_copy ? launch.launcher : other.launcher;
      other.serves_mpi = is_copy;
      return other;
    }
  }
  return launch;
}

void require_joinable(const Launch& launch) {
  if (!launch.serves_mpi) {
    throw UsageError(
        formatted("{} has started this process as one of {}, but only MPI or host lists can connect them, so "
                  "each would run "
                  "alone. Start them with 'cnnbench mpirun -n {}' or srun.",
                  launch.launcher, launch.ranks, launch.ranks));
  }
  if (!launch.knows_ranks) {
    throw UsageError(
        formatted("{} has started this process as rank {}, but does not say of how many, so it would run "
                  "alone. Set {} to "
                  "the number of ranks.",
                  launch.launcher, launch.rank, kRanksByHand));
  }
}

std::optional<int> first_gpu_of_rank(const Launch& launch, int wanted, int visible) {
  if (visible <= wanted) {  // a scheduler may show each rank only its own
    return 0;
  }
  const int64_t first = int64_t{launch.local_rank} * wanted;
  return launch.knows_local_rank && first + wanted <= visible ? std::optional<int>(first) : std::nullopt;
}

std::vector<std::string> launcher_variables() {
  std::vector<std::string> starts = {
      "OMPI_",           "PMIX_",     "PMI_",       "PRTE_",         "ORTE_",        "HYDRA_",
      "MV2_COMM_WORLD_", "MPI_LOCAL", "SLURM_STEP", "SLURM_NTASKS=", "SLURM_NPROCS="};
  const auto add = [&](const LauncherVariables& names) {
    for (const std::string_view name : {names.ranks, names.rank, names.local_ranks, names.local_rank}) {
      if (!name.empty()) {
        starts.push_back(std::string(name) + "=");
      }
    }
  };
  std::ranges::for_each(kMpiLaunchers, add);
  std::ranges::for_each(kLaunchersWithoutMpi, add);
  return starts;
}

}  // namespace cnnbench::cluster
