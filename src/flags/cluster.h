#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "cluster/all_reduce.h"
#include "cluster/join.h"
#include "flags/devices.h"
#include "flags/flag.h"
#include "flags/workload.h"
#include "run/run_config.h"

// Replicas, processes, and how they exchange gradients.

namespace cnnbench::flags {

enum class JobName : uint8_t { kPs, kWorker, kController, kUnset };
enum class Consistency : uint8_t { kStrong, kRelaxed };
enum class VariableUpdate : uint8_t {
  kParameterServer,
  kReplicated,
  kDistributedReplicated,
  kIndependent,
  kDistributedAllReduce,
  kCollectiveAllReduce,
  kHorovod,
};

bool updates_by(const FlagValues& flags, std::initializer_list<VariableUpdate> modes);
bool has_several_replicas(const FlagValues& flags);  // in the whole job
bool has_several_processes(const FlagValues& flags);
bool has_any_exchange(const FlagValues& flags);

inline constexpr FlagGroup kClusterGroup{.position = 110, .title = "Clusters"};

inline const EnumFlag<JobName> kJobName(kClusterGroup, "job_name",
                                        "This process's role in the cluster; ps is a parameter server. "
                                        "Unset: taken from TF_CONFIG, if that is set.",
                                        {.choices = "ps,worker,controller",
                                         .traits = kProcedural | kForOneRun | kInAllLinkTests});

inline constexpr Condition kInCluster{"with --job_name", [](const FlagValues& f) { return f.has(kJobName); }};
inline const IntegerFlag kTaskIndex(
    kClusterGroup, "task_index", "This process's position in --worker_hosts or --ps_hosts, counted from 0.",
    {.default_text = "0", .acts = &kInCluster, .traits = kProcedural | kInAllLinkTests});
inline const TextListFlag kWorkerHosts(kClusterGroup, "worker_hosts", "HOST:PORT of each worker.",
                                       {.acts = &kInCluster, .traits = kProcedural | kInAllLinkTests});
inline const TextListFlag kPsHosts(kClusterGroup, "ps_hosts", "HOST:PORT of each parameter server.",
                                   {.acts = &kInCluster, .traits = kProcedural});
inline const TextFlag kControllerHost(kClusterGroup, "controller_host",
                                      "HOST:PORT where the controller of distributed_all_reduce listens.",
                                      {.acts = &kInCluster, .traits = kProcedural});
inline const BooleanFlag kCrossReplicaSync(
    kClusterGroup, "cross_replica_sync", "Train synchronously: workers wait for each other after every step.",
    {.default_text = "true", .acts = &kInCluster, .traits = kSameOnAllWorkers | kBooleanInLogs});

inline constexpr Condition kWithAnyExchange{
    "with several replicas, in a cluster, or with relaxed consistency", has_any_exchange};
inline constexpr Condition kWithLocalParameters{
    "with several replicas in one process, under parameter_server or replicated", [](const FlagValues& f) {
      return has_several_replicas(f) && !f.has(kJobName) &&
             updates_by(f, {VariableUpdate::kParameterServer, VariableUpdate::kReplicated});
    }};
inline constexpr Condition kInAllReduceModes{
    "with several replicas, under replicated and the all-reduce modes", [](const FlagValues& f) {
      return has_several_replicas(f) &&
             updates_by(f, {VariableUpdate::kReplicated, VariableUpdate::kDistributedAllReduce,
                            VariableUpdate::kCollectiveAllReduce});
    }};
inline constexpr Condition kAmongReplicated{
    "with several replicas, under --variable_update=replicated", [](const FlagValues& f) {
      return has_several_replicas(f) && updates_by(f, {VariableUpdate::kReplicated});
    }};
inline constexpr Condition kWhenReplicated{
    "in training with --variable_update=replicated",
    [](const FlagValues& f) { return trains(f) && updates_by(f, {VariableUpdate::kReplicated}); }};

inline constexpr FlagGroup kReplicaGroup{.position = 100, .title = "Several replicas"};

inline const IntegerFlag kNumGpus(
    kReplicaGroup, "num_gpus",
    "Data-parallel replicas in this process: one on each GPU or, with --device=cpu, each on its own cores.",
    {.default_text = "1", .maximum = 1024, .traits = kHasOwnFact | kSameOnAllWorkers | kInAllLinkTests});
inline const EnumFlag<VariableUpdate> kVariableUpdate(
    kReplicaGroup, "variable_update",
    "The strategy for data parallelism: where the weights are kept, and how the replicas' gradients are "
    "combined.",
    {.default_text = "parameter_server",
     .choices = "parameter_server,replicated,distributed_replicated,independent,distributed_all_reduce,"
                "collective_all_reduce,horovod",
     .acts = &kWithAnyExchange,
     .traits = kHasOwnFact | kSameOnAllWorkers | kInAllLinkTests});
inline const EnumFlag<DeviceKind> kLocalParameterDevice(
    kReplicaGroup, "local_parameter_device",
    "The kind of device that holds shared weights and aggregates gradients within one process.",
    {.default_text = "gpu",
     .choices = "cpu,gpu",
     .acts = &kWithLocalParameters,
     .traits = kJoinsReplicas | kSameOnAllWorkers | kInAllReduceTests | kSameInLinkTests});
inline const TextFlag kAllReduceSpec(
    kReplicaGroup, "all_reduce_spec",
    "The all-reduce algorithm, as ALGORITHM[#SHARDS]. Append :LIMIT:ALGORITHM[#SHARDS] to use another for "
    "tensors of more than LIMIT elements, as in pscpu:32k:xring.",
    {.acts = &kInAllReduceModes,
     .traits = kJoinsReplicas | kSameOnAllWorkers | kInAllReduceTests | kSameInLinkTests});
inline const BooleanFlag kHierarchicalCopy(
    kReplicaGroup, "hierarchical_copy",
    "Reduce gradients within each half of the GPUs first, and then between the halves.",
    {.acts = &kAmongReplicated, .traits = kInAllReduceTests | kSameInLinkTests});
inline const IntegerFlag kGradientRepacking(kReplicaGroup, "gradient_repacking",
                                            "Pack the gradients into this many buckets of equal size for the "
                                            "all-reduce. 0: reduce each tensor separately.",
                                            {.default_text = "0",
                                             .acts = &kAmongReplicated,
                                             .traits = kInAllReduceTests | kSameInLinkTests});

inline constexpr Condition kWithAllReduceSpec{
    "with several replicas and --all_reduce_spec, under replicated or distributed_all_reduce",
    [](const FlagValues& f) {
      return has_several_replicas(f) && f.has(kAllReduceSpec) &&
             updates_by(f, {VariableUpdate::kReplicated, VariableUpdate::kDistributedAllReduce});
    }};
inline const IntegerFlag kAggSmallGradsMaxBytes(
    kReplicaGroup, "agg_small_grads_max_bytes",
    "Pack neighbouring gradients of at most this many bytes each into one bucket for the all-reduce.",
    {.default_text = "0",
     .acts = &kWithAllReduceSpec,
     .traits = kSameOnAllWorkers | kInAllReduceTests | kSameInLinkTests});
inline const IntegerFlag kAggSmallGradsMaxGroup(
    kReplicaGroup, "agg_small_grads_max_group",
    "Limits the number of small gradients in one bucket. See --agg_small_grads_max_bytes.",
    {.default_text = "10",
     .acts = &kWithAllReduceSpec,
     .traits = kSameOnAllWorkers | kInAllReduceTests | kSameInLinkTests});
inline const BooleanFlag kCompactGradientTransfer(
    kReplicaGroup, "compact_gradient_transfer", "In a 16-bit run, all-reduce the gradients in 16 bits too.",
    {.default_text = "true", .acts = &kAmongReplicated, .traits = kInAllReduceTests});
inline const EnumFlag<Consistency> kVariableConsistency(
    kReplicaGroup, "variable_consistency",
    "With relaxed, each update uses the gradients of the previous step.",
    {.default_text = "strong", .choices = "strong,relaxed", .acts = &kWhenReplicated});
inline const BooleanFlag kStagedVars(kReplicaGroup, "staged_vars",
                                     "Pipeline the transfers from and to the parameter server, so that "
                                     "weights and gradients each arrive one step late.",
                                     {.traits = kSameOnAllWorkers | kBooleanInLogs});

inline constexpr Condition kWithSeveralProcesses{"with --job_name, or under mpirun or srun",
                                                 has_several_processes};
inline constexpr Condition kWithHostLists{"with --worker_hosts",
                                          [](const FlagValues& f) { return f.has(kJobName); }};

inline constexpr double kShortestTimeout = 0.1;
inline constexpr double kLongestTimeout = 1e8;
inline constexpr double kLargestSweep = 1e12;

inline constexpr FlagGroup kNetworkGroup{.position = 120, .title = "Networks"};

inline const RealFlag kStartupTimeoutSecs(
    kNetworkGroup, "startup_timeout_secs",
    "End the job if one of its processes has not joined after this many seconds.",
    {.default_text = "300",
     .minimum = kShortestTimeout,
     .maximum = kLongestTimeout,
     .acts = &kWithSeveralProcesses,
     .traits = kProcedural | kInAllLinkTests});
inline const RealFlag kPeerTimeoutSecs(
    kNetworkGroup, "peer_timeout_secs",
    "End the job if a process sends no heartbeat for this many seconds. Heartbeats continue during compute, "
    "so slow steps need no longer timeout.",
    {.default_text = "60",
     .minimum = kShortestTimeout,
     .maximum = kLongestTimeout,
     .acts = &kWithSeveralProcesses,
     .traits = kProcedural | kInAllLinkTests});
inline const RealFlag kMessageTimeoutSecs(kNetworkGroup, "message_timeout_secs",
                                          "End the job if a process is waiting and no message moves for this "
                                          "many seconds, although all processes are alive.",
                                          {.default_text = "1800",
                                           .minimum = kShortestTimeout,
                                           .maximum = kLongestTimeout,
                                           .acts = &kWithSeveralProcesses,
                                           .traits = kProcedural | kInAllLinkTests});
inline const TextFlag kJobTokenFile(
    kNetworkGroup, "job_token_file",
    "A file with a shared secret of at least 32 random characters. The job's processes then use TLS, and "
    "accept only peers that know the secret. Unset: the secret in CNNBENCH_JOB_TOKEN, if any.",
    {.path = PathUse::kInput,
     .acts = &kWithHostLists,
     .traits = kProcedural | kInAllLinkTests | kNamesSecret});
inline const IntegerFlag kSweepMinBytes(
    kNetworkGroup, "sweep_min_bytes",
    "The smallest message size of all_reduce_benchmark sweep. Each next size is twice as large.",
    {.default_text = "8",
     .minimum = 4,
     .maximum = kLargestSweep,
     .acts = &kInAllReduceBenchmark,
     .traits = kInSweepTest | kSameInLinkTests});
inline const IntegerFlag kSweepMaxBytes(kNetworkGroup, "sweep_max_bytes",
                                        "The upper limit on the message size of all_reduce_benchmark sweep.",
                                        {.default_text = "134217728",
                                         .minimum = 4,
                                         .maximum = kLargestSweep,
                                         .acts = &kInAllReduceBenchmark,
                                         .traits = kInSweepTest | kSameInLinkTests});

// Sets --job_name, --task_index and the host lists from the text of TF_CONFIG, unless --job_name is given.
// Returns a note on what it did. Throws a UsageError if the text cannot be read.
std::optional<std::string> adopt_tf_config(std::string_view text, FlagValues& flags);

// Whether --variable_update makes one job of a launcher's ranks.
bool connects_ranks(const FlagValues& flags);

// From --worker_hosts or, for Horovod and the all-reduce modes, from the environment of mpirun or srun.
int64_t worker_count(const FlagValues& flags);

// Opens no device or socket. Throws a UsageError if the flags ask for a device that cannot be had, or for
// ranks that cannot be connected.
Topology chosen_topology(const FlagValues& flags);

cluster::Deadlines chosen_deadlines(const FlagValues& flags);

// From --job_token_file, or else CNNBENCH_JOB_TOKEN. Empty if there is neither. Throws a UsageError if it
// could be guessed.
std::string chosen_token(const FlagValues& flags);

// Only those that act under this --variable_update.
cluster::SumOptions chosen_sum_options(const FlagValues& flags, engines::Precision precision);

// Completes a config with all that concerns other replicas and processes. It comes last, since it takes the
// files away from every process but the chief.
void configure_job(const FlagValues& flags, const Topology& topology, run::RunConfig& config);

}  // namespace cnnbench::flags
