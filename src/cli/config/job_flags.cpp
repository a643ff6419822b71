#include "cli/config/job_flags.h"

#include <algorithm>
#include <optional>

#include "base/format.h"
#include "base/text.h"
#include "cli/config/device_flags.h"
#include "cli/config/transport_flags.h"
#include "cluster/address.h"
#include "cluster/launcher.h"
#include "report/run_log.h"
#include "report/version.h"

namespace cnnbench {
namespace {

// Workers that differed in one of these would hang, drift apart, or add up to a total that means nothing.
constexpr std::string_view kSharedFlags =
    "variable_update cross_replica_sync num_gpus engine data_format staged_vars all_reduce_spec "
    "agg_small_grads_max_bytes agg_small_grads_max_group local_parameter_device optimizer momentum "
    "rmsprop_decay "
    "rmsprop_momentum rmsprop_epsilon adam_beta1 adam_beta2 adam_epsilon weight_decay decay_biases "
    "gradient_clip "
    "init_learning_rate piecewise_learning_rate_schedule num_epochs_per_decay learning_rate_decay_factor "
    "minimum_learning_rate num_learning_rate_warmup_epochs resnet_base_lr fp16_vars fp16_loss_scale "
    "fp16_enable_auto_loss_scale fp16_inc_loss_scale_every_n gradient_accumulation_steps "
    "eval_during_training_every_n_steps eval_during_training_every_n_epochs "
    "eval_during_training_at_specified_steps eval_during_training_at_specified_epochs stop_at_top_1_accuracy "
    "eval_interval_secs burn_in burn_in_check_every";

// In the original the controller's flags decide these. Here the chief reads and writes the files.
constexpr std::string_view kChiefsFlags =
    "train_dir pretrain_dir load_weights load_batch save_weights save_batch data_dir trace_file "
    "benchmark_log_dir";

std::string effective_text(const FlagValues& flags, const std::string& name) {
  const Flag& flag = *find_flag(name);
  if (flag.type == FlagType::kBoolean) {
    return std::string(python_boolean(flags.boolean(name)));
  }
  if (!flags.acts(flag) || !flags.has(name)) {
    return "";
  }
  return flag.type == FlagType::kReal && !flag.is_list ? formatted("{}", flags.real(name)) : flags.text(name);
}

// Two model files may have one name.
std::string describe_variables(const RunConfig& config) {
  StepConfig step = config.step;
  step.batch_size = 1;
  step.forward_only = true;
  const Graph graph = build_step_graph(config.model, step).graph;
  int64_t elements = 0;
  for (const Variable& variable : graph.variables()) {
    elements += graph.shape(variable.value).elements();
  }
  return formatted("{} values in {} variables", elements, graph.variables().size());
}

Terms job_terms(const FlagValues& flags, const Topology& topology, const RunConfig& config) {
  const RunSetup& setup = config.setup;
  const Role role = config.job.role;
  Terms terms = {{"the version of cnnbench", std::string(version())}};
  if (role == Role::kServer) {
    return terms;
  }
  terms.insert({{"--model", setup.model},
                {"the network's size", describe_variables(config)},
                {"the data", dataset_title(setup)},
                {"the mode", std::string(mode_title(setup.mode))},
                {"--batch_size", std::to_string(setup.batch_size)},
                {"--num_warmup_batches", std::to_string(setup.warmup_steps)}});
  // A controller may lack the data, and so cannot turn epochs into steps.
  if (role == Role::kWorker || setup.input != InputKind::kFiles || flags.real("num_epochs") == 0) {
    terms["--num_batches"] = std::to_string(setup.timed_steps);
  }
  // The learning rate follows the epochs.
  if (role == Role::kWorker && config.input.training_files && !config.step.forward_only &&
      setup.variable_update != "independent") {
    terms["the number of training examples in --data_dir"] = std::to_string(setup.training_examples);
  }
  if (role == Role::kWorker) {  // a controller does not know what the devices can do
    terms.insert({{"--device", topology.on_gpu ? "gpu" : "cpu"}, {"the precision", setup.precision}});
  }
  for (const std::string& name : split(kSharedFlags, ' ')) {
    terms["--" + name] = effective_text(flags, name);
  }
  for (const std::string& name : split(kChiefsFlags, ' ')) {
    if (flags.has(name) && (role == Role::kController || config.job.is_chief())) {
      terms["--" + name] = flags.text(name);
    }
  }
  return terms;
}

// The original's controller listens nowhere, so old jobs may give it no port, or that of a worker.
std::string controller_address(const FlagValues& flags, const std::vector<Member>& others) {
  std::string given = flags.text("controller_host");
  std::optional<Address> address = parse_address(given);
  if (address && std::ranges::count(others, given, &Member::address) == 0) {
    return given;
  }
  int highest_port = 0;
  for (const Member& member : others) {
    highest_port = std::max(highest_port, parse_address(member.address).value_or(Address()).port);
  }
  address = parse_address(address ? Address{address->host, highest_port + 1}.text()
                                  : formatted("{}:{}", given, highest_port + 1));
  if (!address) {
    throw UsageError(
        flags.argument("controller_host") +
        " is not HOST:PORT. Give an address of the controller's machine with a free port: it listens "
        "there, so that the workers can tell it from a stranger.");
  }
  return address->text();
}

JobConfig job_config(const FlagValues& flags, const Topology& topology) {
  JobConfig job{.role = flags.is("job_name", "ps")           ? Role::kServer
                        : flags.is("job_name", "controller") ? Role::kController
                                                             : Role::kWorker,
                .workers = topology.workers,
                .has_one_log = flags.is("variable_update", "distributed_all_reduce"),
                .deadlines = chosen_deadlines(flags)};
  if (!flags.has("job_name")) {
    job.task = job.workers > 1 ? current_launch().rank : 0;
    return job;
  }
  if (flags.boolean("eval")) {
    return {.role = job.role, .task = job.role == Role::kServer ? flags.integer("task_index") : 0};
  }
  job.task = flags.integer("task_index");
  job.worker_hosts = flags.list("worker_hosts");
  job.server_hosts = flags.list("ps_hosts");
  check_members(job.members());
  if (job.has_one_log) {
    job.controller_host = controller_address(flags, job.members());
    job.has_controller = true;
  }
  job.token = chosen_token(flags);
  return job;
}

UpdateRule update_rule(const FlagValues& flags, const RunConfig& config) {
  UpdateRule rule{.sum = chosen_sum_options(flags, config.setup.precision)};
  if (config.step.forward_only || config.setup.mode == Mode::kEvaluation) {
    return rule;
  }
  if (flags.boolean("staged_vars")) {
    rule.lag = UpdateRule::Lag::kStaged;
  } else if (flags.is("variable_update", "replicated") && flags.is("variable_consistency", "relaxed")) {
    rule.lag = UpdateRule::Lag::kRelaxed;
  }
  const bool has_partners =
      config.replicas * config.job.workers > 1 && !flags.is("variable_update", "independent");
  if (!config.job.server_hosts.empty() && !flags.text("variable_update").ends_with("all_reduce")) {
    rule.kind = UpdateRule::Kind::kServers;
    rule.synchronous = flags.boolean("cross_replica_sync");
  } else if (has_partners || rule.lag != UpdateRule::Lag::kNone) {
    rule.kind =
        flags.is("variable_update", "parameter_server") ? UpdateRule::Kind::kMean : UpdateRule::Kind::kSum;
  }
  return rule;
}

void leave_files_to_chief(RunConfig& config) {
  config.initial_weights.clear();
  config.outputs = {.result = config.job.role == Role::kController ? config.outputs.result : ""};
  config.engine.graph_file.clear();
  config.engine.optimized_graph_prefix.clear();
  WatchConfig& watch = config.watch;
  watch.checkpoints = {};
  watch.summaries = {};
  watch.trace = {};
  watch.benchmark_log = {};
  watch.mlperf.reset();
}

}  // namespace

void configure_job(const FlagValues& flags, const Topology& topology, RunConfig& config) {
  config.replicas = static_cast<int>(topology.replicas);
  config.job = job_config(flags, topology);
  if (config.engine.gpu && config.job.role == Role::kWorker) {
    config.gpus = chosen_gpus(flags);
  }
  config.update = update_rule(flags, config);
  config.step.decay_count = config.update.decay_count(config.replicas * config.job.workers);
  config.input.share = {.index = config.job.task, .count = config.job.workers};
  if (!config.job.is_alone() && !flags.boolean("dry_run")) {
    config.job.terms = job_terms(flags, topology, config);
  }
  if (!config.job.is_chief()) {
    leave_files_to_chief(config);
  }
  config.job.can_save = !config.step.forward_only && config.setup.mode != Mode::kEvaluation &&
                        !(config.watch.rescue_dir.empty() && config.outputs.weights.empty());
}

}  // namespace cnnbench
