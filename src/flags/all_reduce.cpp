#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "base/text.h"
#include "cluster/launcher.h"
#include "flags/configure.h"
#include "report/version.h"

namespace cnnbench::flags {
namespace {

std::vector<const Flag*> idle_link_flags(run::LinkTest test, const FlagValues& flags) {
  const FlagTrait acts = test == run::LinkTest::kModel   ? kInModelTest
                         : test == run::LinkTest::kSweep ? kInSweepTest
                                                         : kInPairsTest;
  std::vector<const Flag*> idle;
  std::ranges::copy_if(all_flags(), std::back_inserter(idle),
                       [&](const Flag* flag) { return flags.changed(*flag) && !flag->is(acts); });
  return idle;
}

void require_replicated(run::LinkTest test, FlagValues& flags) {
  if (test != run::LinkTest::kModel && !flags.given(kVariableUpdate)) {
    flags.set(kVariableUpdate, VariableUpdate::kReplicated);
  }
  if (flags[kVariableUpdate] != VariableUpdate::kReplicated) {
    throw UsageError(
        "the all-reduce benchmark needs --variable_update=replicated, also under mpirun and with "
        "--worker_hosts.");
  }
  if (flags[kVariableConsistency] == Consistency::kRelaxed) {
    throw UsageError(
        "the all-reduce benchmark does not support --variable_consistency=relaxed. Leave it out.");
  }
}

// Takes the cluster's flags out, since training refuses them in this mode.
run::JobConfig take_link_job(FlagValues& flags) {
  run::JobConfig job{.worker_hosts = flags[kWorkerHosts], .deadlines = chosen_deadlines(flags)};
  if (flags.has(kJobName) && (flags[kJobName] != JobName::kWorker || job.worker_hosts.empty())) {
    throw UsageError(flags.argument(kJobName) +
                     ": the all-reduce benchmark has only workers. List every process in --worker_hosts.");
  }
  const cluster::Launch launch = cluster::current_launch();
  if (job.worker_hosts.empty()) {
    cluster::require_joinable(launch);
  } else {
    job.token = chosen_token(flags);
  }
  job.workers = job.worker_hosts.empty() ? launch.ranks : std::ssize(job.worker_hosts);
  job.task = job.worker_hosts.empty() || !flags.given(kTaskIndex) ? launch.rank : flags[kTaskIndex];
  if (job.task >= job.workers) {
    throw UsageError(
        formatted("task {} needs more entries in --worker_hosts, where the first is task 0.", job.task));
  }
  std::vector<cluster::Member> members;
  for (const std::string& host : job.worker_hosts) {
    if (host.empty()) {
      throw UsageError("--worker_hosts has an empty entry. Give HOST:PORT for each worker.");
    }
    members.push_back({.name = formatted("worker {}", members.size()), .address = host});
  }
  cluster::check_members(members);
  for (const Flag* flag : FlagList{&kJobName, &kWorkerHosts, &kTaskIndex}) {
    flags.unset(*flag);
  }
  return job;
}

run::Terms link_terms(const FlagValues& flags, const run::AllReduceConfig& config) {
  constexpr const char* kTests[] = {"a model", "sweep", "pairs"};
  run::Terms terms = {{"the version of cnnbench", std::string(report::version())},
                      {"the test", kTests[static_cast<int>(config.test)]},
                      {"--num_gpus", std::to_string(config.run.replicas)},
                      {"--device", config.run.engine.gpu ? "gpu" : "cpu"},
                      {"the bytes of an element", std::to_string(cluster::element_bytes(config.sum.wire))},
                      {"--model", config.run.model.name},
                      {"--num_batches", std::to_string(config.run.setup.timed_steps)},
                      {"--num_warmup_batches", std::to_string(config.run.setup.warmup_steps)}};
  for (const Flag* flag : all_flags()) {
    if (flag->is(kSameInLinkTests)) {
      terms[formatted("--{}", flag->name)] = flags.text(*flag);
    }
  }
  return terms;
}

}  // namespace

run::AllReduceConfig configure_all_reduce(run::LinkTest test, ParsedFlags parsed, const NoteSink& note) {
  FlagValues& flags = parsed.values;
  std::vector<std::string> notes = parsed.notes;
  std::ranges::copy(translate_legacy_flags(flags), std::back_inserter(notes));
  if (const char* text = std::getenv("TF_CONFIG"); text != nullptr && !flags.has(kWorkerHosts)) {
    // Training in this mode uses no host lists, but this benchmark does.
    const bool replicated = flags[kVariableUpdate] == VariableUpdate::kReplicated;
    if (replicated) {
      flags.unset(kVariableUpdate);
    }
    notes.push_back(adopt_tf_config(text, flags).value_or(""));
    if (replicated) {
      flags.set(kVariableUpdate, VariableUpdate::kReplicated);
    }
  }
  require_replicated(test, flags);
  const std::vector<const Flag*> idle = idle_link_flags(test, flags);
  for (const Flag* flag : idle) {
    notes.push_back(flags.argument(*flag) + " has no effect in this benchmark.");
  }
  flags.unset(kEngine);

  run::AllReduceConfig config{.test = test,
                              .iters_per_step = flags[kItersPerStep],
                              .least_bytes = flags[kSweepMinBytes],
                              .most_bytes = flags[kSweepMaxBytes]};
  if (config.least_bytes > config.most_bytes) {
    throw UsageError("--sweep_min_bytes exceeds --sweep_max_bytes, which leaves no size to time. Give both.");
  }
  run::RunConfig& run = config.run;
  run.job = take_link_job(flags);
  run.model = chosen_model(flags);
  // Between processes, pairs are a matter of the network alone.
  const bool needs_devices = test != run::LinkTest::kPairs || run.job.workers == 1;
  Topology topology;
  if (needs_devices) {
    choose_device(flags, topology);
    notes.push_back(topology.note.value_or(""));
  }
  refuse_bad_combinations(flags, topology.on_gpu);
  std::ranges::for_each(idle, [&](const Flag* flag) { flags.unset(*flag); });
  run.replicas = needs_devices ? static_cast<int>(flags[kNumGpus]) : 1;
  if (test == run::LinkTest::kPairs && needs_devices && (topology.on_gpu || run.replicas == 1)) {
    throw UsageError(
        "pairs are those of several processes. Start them with mpirun or --worker_hosts, or give "
        "--device=cpu and --num_gpus for the threads of one.");
  }
  if (run.replicas * run.job.workers == 1) {
    notes.emplace_back("one replica has nothing to sum. Give --num_gpus or --worker_hosts, or use mpirun.");
    if (test == run::LinkTest::kSweep) {
      throw UsageError(notes.back());
    }
  }

  const PrecisionChoice precision = chosen_precision(flags, topology.on_gpu);
  notes.push_back(precision.note.value_or(""));
  config.sum = chosen_sum_options(flags, precision.type);
  run.engine = engine_config(flags, precision.type, topology.on_gpu);
  if (topology.on_gpu) {
    run.gpus = chosen_gpus(flags);
  }
  const RunLength length = run_length(flags, chosen_batch_size(flags, run.model) * run.replicas);
  run.setup.warmup_steps = length.warmup_steps;
  run.setup.timed_steps = length.timed_steps;
  run.display.every = flags[kDisplayEvery];
  if (test == run::LinkTest::kModel) {
    run.watch.trace = {.file = flags[kTraceFile], .chrome_format = flags[kUseChromeTraceFormat]};
  }
  run.outputs.result = flags[kJson];
  run.strict = flags[kStrict];
  run.job.terms = link_terms(flags, config);

  std::erase(notes, "");
  if (run.job.is_chief() || !run.job.worker_hosts.empty()) {
    std::ranges::for_each(notes, note);
  }
  return config;
}

}  // namespace cnnbench::flags
