#include "cli/config/all_reduce_flags.h"

#include <algorithm>
#include <cstdlib>

#include "base/format.h"
#include "base/text.h"
#include "cli/config/combinations.h"
#include "cli/config/device_flags.h"
#include "cli/config/engine_flags.h"
#include "cli/config/legacy_flags.h"
#include "cli/config/mode_flags.h"
#include "cli/config/model_flags.h"
#include "cli/config/step_flags.h"
#include "cli/config/tf_config.h"
#include "cli/config/transport_flags.h"
#include "cluster/launcher.h"
#include "report/version.h"

namespace cnnbench {
namespace {

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

bool acts_in(LinkTest test, std::string_view name) {
  if (is_among(
          name,
          "model data_name iters_per_step num_batches num_epochs batch_size num_warmup_batches display_every "
          "autotune_threshold batch_group_size trace_file use_chrome_trace_format")) {
    return test == LinkTest::kModel;
  }
  if (name.starts_with("sweep_")) {
    return test == LinkTest::kSweep;
  }
  if (is_among(
          name,
          "all_reduce_spec hierarchical_copy gradient_repacking agg_small_grads_max_bytes "
          "agg_small_grads_max_group local_parameter_device use_fp16 precision compact_gradient_transfer")) {
    return test != LinkTest::kPairs;
  }
  return name == "strict" ? test == LinkTest::kPairs : is_among(name, kAllReduceFlags) || name == "undefok";
}

std::vector<std::string_view> idle_link_flags(LinkTest test, const FlagValues& flags) {
  std::vector<std::string_view> names;
  for (const Flag* flag : all_flags()) {
    if (flags.changed(flag->name) && !acts_in(test, flag->name)) {
      names.push_back(flag->name);
    }
  }
  return names;
}

void require_replicated(LinkTest test, FlagValues& flags) {
  if (test != LinkTest::kModel && !flags.given("variable_update")) {
    flags.set(*find_flag("variable_update"), "replicated");
  }
  if (!flags.is("variable_update", "replicated")) {
    throw UsageError(
        "the all-reduce benchmark needs --variable_update=replicated, also under mpirun and with "
        "--worker_hosts.");
  }
  if (flags.is("variable_consistency", "relaxed")) {
    throw UsageError(
        "the all-reduce benchmark does not support --variable_consistency=relaxed. Leave it out.");
  }
}

// Takes the cluster's flags out, since training refuses them in this mode.
JobConfig take_link_job(FlagValues& flags) {
  JobConfig job{.worker_hosts = flags.list("worker_hosts"), .deadlines = chosen_deadlines(flags)};
  if (flags.has("job_name") && (!flags.is("job_name", "worker") || job.worker_hosts.empty())) {
    throw UsageError(flags.argument("job_name") +
                     ": the all-reduce benchmark has only workers. List every process in --worker_hosts.");
  }
  const Launch launch = current_launch();
  if (job.worker_hosts.empty()) {
    require_joinable(launch);
  } else {
    job.token = chosen_token(flags);
  }
  job.workers = job.worker_hosts.empty() ? launch.ranks : std::ssize(job.worker_hosts);
  job.task =
      job.worker_hosts.empty() || !flags.given("task_index") ? launch.rank : flags.integer("task_index");
  if (job.task >= job.workers) {
    throw UsageError(
        formatted("task {} needs more entries in --worker_hosts, where the first is task 0.", job.task));
  }
  std::vector<Member> members;
  for (const std::string& host : job.worker_hosts) {
    if (host.empty()) {
      throw UsageError("--worker_hosts has an empty entry. Give HOST:PORT for each worker.");
    }
    members.push_back({.name = formatted("worker {}", members.size()), .address = host});
  }
  check_members(members);
  for (const char* name : {"job_name", "worker_hosts", "task_index"}) {
    flags.unset(name);
  }
  return job;
}

Terms link_terms(const FlagValues& flags, const AllReduceConfig& config) {
  constexpr const char* kTests[] = {"a model", "sweep", "pairs"};
  Terms terms = {{"the version of cnnbench", std::string(version())},
                 {"the test", kTests[static_cast<int>(config.test)]},
                 {"--num_gpus", std::to_string(config.run.replicas)},
                 {"--device", config.run.engine.gpu ? "gpu" : "cpu"},
                 {"the bytes of an element", std::to_string(element_bytes(config.sum.wire))},
                 {"--model", config.run.model.name},
                 {"--num_batches", std::to_string(config.run.setup.timed_steps)},
                 {"--num_warmup_batches", std::to_string(config.run.setup.warmup_steps)}};
  for (const char* name : {"iters_per_step", "all_reduce_spec", "hierarchical_copy", "gradient_repacking",
                           "agg_small_grads_max_bytes", "agg_small_grads_max_group", "local_parameter_device",
                           "sweep_min_bytes", "sweep_max_bytes"}) {
    terms[std::string("--") + name] = flags.text(name);
  }
  return terms;
}

}  // namespace

AllReduceConfig configure_all_reduce(LinkTest test, ParsedFlags parsed,
                                     const std::function<void(const std::string&)>& note) {
  FlagValues& flags = parsed.values;
  std::vector<std::string> notes = parsed.notes;
  std::ranges::copy(translate_legacy_flags(flags), std::back_inserter(notes));
  if (const char* text = std::getenv("TF_CONFIG"); text != nullptr && !flags.has("worker_hosts")) {
    // Training in this mode uses no host lists, but this benchmark does.
    const bool replicated = flags.is("variable_update", "replicated");
    if (replicated) {
      flags.unset("variable_update");
    }
    notes.push_back(adopt_tf_config(text, flags).value_or(""));
    if (replicated) {
      flags.set(*find_flag("variable_update"), "replicated");
    }
  }
  require_replicated(test, flags);
  const std::vector<std::string_view> idle = idle_link_flags(test, flags);
  for (const std::string_view name : idle) {
    notes.push_back(flags.argument(name) + " has no effect in this benchmark.");
  }
  flags.unset("engine");

  AllReduceConfig config{.test = test,
                         .iters_per_step = flags.integer("iters_per_step"),
                         .least_bytes = flags.integer("sweep_min_bytes"),
                         .most_bytes = flags.integer("sweep_max_bytes")};
  if (config.least_bytes > config.most_bytes) {
    throw UsageError("--sweep_min_bytes exceeds --sweep_max_bytes, which leaves no size to time. Give both.");
  }
  RunConfig& run = config.run;
  run.job = take_link_job(flags);
  run.model = chosen_model(flags);
  // Between processes, pairs are a matter of the network alone.
  const bool needs_devices = test != LinkTest::kPairs || run.job.workers == 1;
  Topology topology;
  if (needs_devices) {
    choose_device(flags, topology);
    notes.push_back(topology.note.value_or(""));
  }
  refuse_bad_combinations(flags, topology.on_gpu);
  std::ranges::for_each(idle, [&](std::string_view name) { flags.unset(name); });
  run.replicas = needs_devices ? static_cast<int>(flags.integer("num_gpus")) : 1;
  if (test == LinkTest::kPairs && needs_devices && (topology.on_gpu || run.replicas == 1)) {
    throw UsageError(
        "pairs are those of several processes. Start them with mpirun or --worker_hosts, or give "
        "--device=cpu and --num_gpus for the threads of one.");
  }
  if (run.replicas * run.job.workers == 1) {
    notes.emplace_back("one replica has nothing to sum. Give --num_gpus or --worker_hosts, or use mpirun.");
    if (test == LinkTest::kSweep) {
      throw UsageError(notes.back());
    }
  }

  const PrecisionChoice precision = chosen_precision(flags, topology.on_gpu);
  notes.push_back(precision.note.value_or(""));
  config.sum = chosen_sum_options(flags, precision.name);
  run.engine = engine_config(flags, precision.name, topology.on_gpu);
  if (topology.on_gpu) {
    run.gpus = chosen_gpus(flags);
  }
  const RunLength length = run_length(flags, chosen_batch_size(flags, run.model) * run.replicas);
  run.setup.warmup_steps = length.warmup_steps;
  run.setup.timed_steps = length.timed_steps;
  run.display.every = flags.integer("display_every");
  if (test == LinkTest::kModel) {
    run.watch.trace = {.file = flags.text("trace_file"),
                       .chrome_format = flags.boolean("use_chrome_trace_format")};
  }
  run.outputs.result = flags.text("json");
  run.strict = flags.boolean("strict");
  run.job.terms = link_terms(flags, config);

  std::erase(notes, "");
  if (run.job.is_chief() || !run.job.worker_hosts.empty()) {
    std::ranges::for_each(notes, note);
  }
  return config;
}

}  // namespace cnnbench
