#include "cli/config/topology.h"

#include <algorithm>

#include "base/cpu_layout.h"
#include "base/format.h"
#include "cli/config/device_flags.h"
#include "cluster/launcher.h"

namespace cnnbench {
namespace {

// With one or two ranks, that is what Open MPI does unasked; so does srun without --cpus-per-task.
std::optional<Warning> binding_warning(const FlagValues& flags, const Launch& launch) {
  if (launch.launcher.empty() || flags.boolean("dry_run") || flags.integer("num_intra_threads") == 1) {
    return std::nullopt;
  }
  const auto cores_among = [](const CpuList& cpus) {
    int64_t cores = 0;
    for (const NumaNode& node : numa_nodes(cpus)) {
      cores += std::ssize(node.cores);
    }
    return cores;
  };
  const int64_t machine_cores = cores_among(online_cpus());
  if (cores_among(allowed_cpus()) > 1 || machine_cores < 2 * launch.local_ranks) {
    return std::nullopt;
  }
  return Warning{
      .code = "bound_to_one_core",
      .message = formatted("{} has bound this rank to one core, so the job leaves {} of this machine's {} "
                           "cores idle. Give mpirun --bind-to none, or srun --cpus-per-task; or give "
                           "--num_intra_threads=1 if one core is meant.",
                           launch.launcher, machine_cores - launch.local_ranks, machine_cores)};
}

std::vector<std::string> device_names(const FlagValues& flags, const Topology& topology) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& prefix, int64_t count) {
    for (int64_t index = 0; index < count; ++index) {
      names.push_back(prefix + (topology.on_gpu ? "/gpu:" : "/cpu:") + std::to_string(index));
    }
  };
  if (flags.is("variable_update", "horovod")) {
    add("horovod", topology.workers);
  } else if (flags.is("variable_update", "distributed_all_reduce")) {
    for (int64_t task = 0; task < topology.workers; ++task) {
      add("job:worker/replica:0/task" + std::to_string(task), topology.replicas);  // spelt so in the original
    }
  } else {
    add(flags.has("job_name") ? "/job:worker/replica:0/task:" + flags.text("task_index") : "",
        flags.integer("num_gpus"));
  }
  return names;
}

}  // namespace

bool connects_ranks(const FlagValues& flags) {
  return !flags.has("job_name") &&
         (flags.is("variable_update", "horovod") || flags.text("variable_update").ends_with("all_reduce"));
}

int64_t worker_count(const FlagValues& flags) {
  if (flags.has("job_name")) {
    return std::max<int64_t>(std::ssize(flags.list("worker_hosts")), 1);
  }
  return connects_ranks(flags) ? current_launch().ranks : 1;
}

Topology chosen_topology(const FlagValues& flags) {
  const Launch launch = current_launch();
  if (connects_ranks(flags)) {
    require_joinable(launch);
  }
  // A parameter server may give --num_gpus=0, and still prints a batch size.
  Topology topology{.replicas = std::max<int64_t>(flags.integer("num_gpus"), 1),
                    .workers = flags.boolean("eval") && flags.has("job_name") ? 1 : worker_count(flags)};
  choose_device(flags, topology);
  topology.device_names = device_names(flags, topology);
  if (launch.ranks > 1 && topology.workers == 1 && !flags.has("job_name")) {
    topology.warning = {
        .code = "unconnected_ranks",
        .message = formatted(
            "this process is one of {}{} that {} started, but {} does not connect them. Each trains "
            "alone and prints its own total. Give --variable_update=horovod{}, "
            "or start one process.",
            launch.knows_ranks ? "" : "at least ", launch.ranks,
            launch.serves_mpi && launch.knows_ranks ? "mpirun or srun" : launch.launcher,
            flags.argument("variable_update"), launch.serves_mpi ? "" : " under 'cnnbench mpirun'")};
  } else if (!flags.is("job_name", "ps") && !flags.is("job_name", "controller")) {
    topology.warning = binding_warning(flags, launch);
  }
  return topology;
}

}  // namespace cnnbench
