#include <algorithm>
#include <initializer_list>

#include "cli/flag_values.h"
#include "cli/flags/conditions.h"
#include "cli/flags/groups.h"
#include "engines/registry.h"

namespace cnnbench {
namespace {

using enum FlagType;

std::vector<std::string> native_pass_names() {
  std::vector<std::string> names;
  for (const EngineRecord* record : engine_records()) {
    for (const std::string_view name : record->passes) {
      if (std::ranges::count(names, name) == 0) {
        names.emplace_back(name);
      }
    }
  }
  return names;
}

bool has_partners(const FlagValues& flags) { return kWithSeveralReplicas.holds(flags); }

bool sums_by(const FlagValues& flags, std::initializer_list<std::string_view> modes) {
  return has_partners(flags) && std::ranges::count(modes, flags.text("variable_update")) > 0;
}

constexpr Condition kWithAnyExchange{
    "with several replicas, in a cluster, or with relaxed consistency", [](const FlagValues& f) {
      return has_partners(f) || f.has("job_name") || f.is("variable_consistency", "relaxed");
    }};
constexpr Condition kInSummingModes{
    "with several replicas, under replicated and the all-reduce modes", [](const FlagValues& f) {
      return sums_by(f, {"replicated", "distributed_all_reduce", "collective_all_reduce"});
    }};
constexpr Condition kAmongReplicated{"with several replicas, under --variable_update=replicated",
                                     [](const FlagValues& f) { return sums_by(f, {"replicated"}); }};
constexpr Condition kWithSumSpec{
    "with several replicas and --all_reduce_spec, under replicated or distributed_all_reduce",
    [](const FlagValues& f) {
      return f.has("all_reduce_spec") && sums_by(f, {"replicated", "distributed_all_reduce"});
    }};
constexpr Condition kWithLocalParameters{
    "with several replicas in one process, under parameter_server or replicated",
    [](const FlagValues& f) { return !f.has("job_name") && sums_by(f, {"parameter_server", "replicated"}); }};

constexpr Flag kDevice[] = {
    {.name = "device",
     .type = kChoice,
     .choices = "cpu,gpu",
     .help = "Where the network runs. Unset: a GPU if one can be used, else the CPU."},
    {.name = "engine",
     .type = kChoice,
     .default_text = "native",
     .choices = "native,tensorflow,reference",
     .help = "What runs the network: the tuned engine for the device, TensorFlow, or the slow, plain loops "
             "against which the others are checked."},
    {.name = "num_intra_threads",
     .type = kInteger,
     .maximum = kMostThreads,
     .help = "Threads that compute a step, divided among the replicas. Unset or 0: one for each CPU that the "
             "affinity mask and the "
             "cgroup allow."},
    {.name = "data_format",
     .type = kChoice,
     .default_text = "NCHW",
     .choices = "NHWC,NCHW",
     .help = "The order in which an image is flattened for a dense layer. The engine chooses its own layout "
             "in memory, but TensorFlow's graph takes this one."},
    {.name = "kernel_choice",
     .type = kChoice,
     .default_text = "measured",
     .choices = "measured,fixed",
     .help = "How each layer gets its kernel: by timing the candidates once and keeping the result in the "
             "cache folder, or by a fixed rule, which repeats exactly on any machine of the same kind."},
    {.name = "disable_passes",
     .type = kText,
     .is_list = true,
     .known_values = native_pass_names,
     .help = "Graph optimizations to turn off, to see what each is worth. Some exist only on a CPU, and some "
             "only on a GPU."},
};

constexpr Flag kPrecision[] = {
    {.name = "precision",
     .type = kChoice,
     .default_text = "fp32",
     .choices = "fp32,bf16,fp16",
     .help = "The type in which the network computes. Weights stay in fp32."},
    {.name = "use_fp16", .type = kBoolean, .help = "Compute in the device's own 16-bit type."},
    {.name = "fp16_loss_scale",
     .type = kReal,
     .acts = &kWithSixteenBits,
     .help = "The factor that keeps small gradients from vanishing in fp16. Unset or 0: 128."},
    {.name = "fp16_enable_auto_loss_scale",
     .type = kBoolean,
     .acts = &kWithSixteenBits,
     .help = "Halve that factor and skip the update when gradients overflow; double it when they have not "
             "for a while."},
    {.name = "fp16_inc_loss_scale_every_n",
     .type = kInteger,
     .default_text = "1000",
     .acts = &kWithSixteenBits,
     .help = "How many steps that while lasts."},
    {.name = "fp16_vars",
     .type = kBoolean,
     .acts = &kWithSixteenBits,
     .help =
         "Round the weights to 16 bits after each update, except batch norm's. Small updates are then lost."},
};

constexpr Flag kReplica[] = {
    {.name = "num_gpus",
     .type = kInteger,
     .default_text = "1",
     .maximum = 1024,
     .help = "Replicas of the network in this process: one on each GPU or, with --device=cpu, each on its "
             "own cores."},
    {.name = "variable_update",
     .type = kChoice,
     .default_text = "parameter_server",
     .choices = "parameter_server,replicated,distributed_replicated,independent,distributed_all_reduce,"
                "collective_all_reduce,horovod",
     .acts = &kWithAnyExchange,
     .help = "Where the weights live, and how the replicas' gradients are combined."},
    {.name = "local_parameter_device",
     .type = kChoice,
     .default_text = "gpu",
     .choices = "cpu,gpu",
     .acts = &kWithLocalParameters,
     .help = "The kind of device that holds shared weights, or adds up gradients."},
    {.name = "all_reduce_spec",
     .type = kText,
     .acts = &kInSummingModes,
     .help = "How gradients are summed: ALGORITHM[#SHARDS], then :LIMIT:ALGORITHM[#SHARDS] for tensors of "
             "more than LIMIT elements, as in pscpu:32k:xring."},
    {.name = "hierarchical_copy",
     .type = kBoolean,
     .acts = &kAmongReplicated,
     .help = "Sum gradients in two halves of the GPUs first."},
    {.name = "gradient_repacking",
     .type = kInteger,
     .default_text = "0",
     .acts = &kAmongReplicated,
     .help = "Sum the gradients as this many blocks of equal size. 0: tensor by tensor."},
    {.name = "agg_small_grads_max_bytes",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithSumSpec,
     .help = "Sum neighbouring gradients as one block if none is larger than this."},
    {.name = "agg_small_grads_max_group",
     .type = kInteger,
     .default_text = "10",
     .acts = &kWithSumSpec,
     .help = "Limits how many go into such a block."},
    {.name = "compact_gradient_transfer",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kAmongReplicated,
     .help = "Let replicas exchange gradients in 16 bits."},
    {.name = "variable_consistency",
     .type = kChoice,
     .default_text = "strong",
     .choices = "strong,relaxed",
     .acts = &kWhenReplicated,
     .help = "With relaxed, each update uses the gradients of the step before."},
    {.name = "staged_vars",
     .type = kBoolean,
     .help = "Let weights and gradients lag by a step on their way from and to the parameter server."},
};

constexpr Flag kCluster[] = {
    {.name = "job_name",
     .type = kChoice,
     .choices = "ps,worker,controller",
     .help = "The part that this process plays. Unset: the one that TF_CONFIG gives, if any."},
    {.name = "task_index",
     .type = kInteger,
     .default_text = "0",
     .acts = &kInCluster,
     .help = "Which of its job's hosts this process is, from 0."},
    {.name = "worker_hosts",
     .type = kText,
     .is_list = true,
     .acts = &kInCluster,
     .help = "HOST:PORT of each worker."},
    {.name = "ps_hosts",
     .type = kText,
     .is_list = true,
     .acts = &kInCluster,
     .help = "HOST:PORT of each parameter server."},
    {.name = "controller_host",
     .type = kText,
     .acts = &kInCluster,
     .help = "HOST:PORT where the controller of distributed_all_reduce listens."},
    {.name = "cross_replica_sync",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kInCluster,
     .help = "Make workers wait for each other after every step."},
};

}  // namespace

constexpr FlagGroup kDeviceFlags{.title = "Device and engine", .flags = kDevice};
constexpr FlagGroup kPrecisionFlags{.title = "Precision", .flags = kPrecision};
constexpr FlagGroup kReplicaFlags{.title = "Several replicas", .flags = kReplica};
constexpr FlagGroup kClusterFlags{.title = "Clusters", .flags = kCluster};

}  // namespace cnnbench
