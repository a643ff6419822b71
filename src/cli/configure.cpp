#include "cli/configure.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/resources.h"
#include "cli/config/combinations.h"
#include "cli/config/engine_flags.h"
#include "cli/config/evaluation_flags.h"
#include "cli/config/idle_flags.h"
#include "cli/config/input_flags.h"
#include "cli/config/job_flags.h"
#include "cli/config/legacy_flags.h"
#include "cli/config/missing_features.h"
#include "cli/config/mode_flags.h"
#include "cli/config/model_flags.h"
#include "cli/config/rate_flags.h"
#include "cli/config/step_flags.h"
#include "cli/config/tf_config.h"
#include "cli/config/topology.h"
#include "cli/config/watch_flags.h"
#include "models/digest.h"
#include "report/secrets.h"

namespace cnnbench {
namespace {

void add_conditional_header_lines(const FlagValues& flags, RunSetup& setup) {
  setup.single_session = setup.variable_update == "distributed_all_reduce";
  setup.numa_bind = flags.boolean("use_numa_affinity");
  setup.staged_variables = flags.boolean("staged_vars");
  setup.rewriter_config = flags.text("rewriter_config");
  if (flags.changed("batch_group_size")) {
    setup.batches_per_group = flags.integer("batch_group_size");
  }
  if (flags.has("job_name")) {
    setup.synchronous = flags.boolean("cross_replica_sync");
  }
  if (setup.variable_update == "replicated" || setup.variable_update.ends_with("all_reduce")) {
    setup.all_reduce = flags.has("all_reduce_spec") ? flags.text("all_reduce_spec") : "None";
  }
  if (setup.variable_update == "horovod") {
    setup.horovod_device = flags.text("horovod_device");
  }
}

RunSetup run_setup(const FlagValues& flags, const Model& model, const Topology& topology,
                   const std::string& precision) {
  const int64_t batch_size = chosen_batch_size(flags, model);
  const int64_t global_batch_size =
      batch_size * batches_per_step(flags) * topology.replicas * topology.workers;
  const RunLength length = run_length(flags, global_batch_size);
  RunSetup setup{.model = model.printed_name.empty() ? model.name : model.printed_name,
                 .dataset = model.dataset,
                 .input = input_kind(flags),
                 .mode = chosen_mode(flags),
                 .batch_size = batch_size,
                 .batches_per_step = batches_per_step(flags),
                 .global_batch_size = global_batch_size,
                 .warmup_steps = length.warmup_steps,
                 .warmup_was_rounded = length.warmup_was_rounded,
                 .timed_steps = length.timed_steps,
                 .epochs = length.epochs,
                 .training_examples = chosen_dataset(flags).training_examples,
                 .devices = topology.device_names,
                 .engine = flags.text("engine"),
                 .data_format = flags.text("data_format"),
                 .precision = precision,
                 .optimizer = flags.text("optimizer"),
                 .loss_type = flags.text("loss_type_to_report"),
                 .variable_update = flags.text("variable_update"),
                 .seed = flags.integer("tf_random_seed"),
                 .arguments = flags.arguments()};
  if (flags.real("stop_at_top_1_accuracy") > 0) {
    setup.target_top_1 = flags.real("stop_at_top_1_accuracy");
  }
  add_conditional_header_lines(flags, setup);
  return setup;
}

void choose_threads(const FlagValues& flags, RunConfig& config) {
  const int cpus = usable_cpus();
  const auto wanted = static_cast<int>(flags.integer("num_intra_threads"));
  config.threads_given = wanted > 0;
  config.threads = wanted > 0 ? wanted : cpus;
  if (wanted > cpus && !flags.boolean("dry_run")) {  // a dry run may be meant for another machine
    config.warnings.push_back({.code = "too_many_threads",
                               .message = flags.argument("num_intra_threads") + " exceeds the usable CPUs (" +
                                          std::to_string(cpus) +
                                          "), which slows the run down. Leave the flag out to match them."});
  }
}

}  // namespace

RunConfig configure(ParsedFlags parsed, const std::function<void(const std::string&)>& note) {
  FlagValues& flags = parsed.values;
  std::ranges::for_each(parsed.notes, note);
  if (flags.has("launcher")) {  // only scale reads it, but a run records all that it is given
    flags.replace(*find_flag("launcher"), command_without_secrets(flags.text("launcher")));
  }
  std::ranges::for_each(translate_legacy_flags(flags), note);
  if (const std::optional<std::string> translated = translate_data_name(flags)) {
    note(*translated);
  }
  const char* tf_config = std::getenv("TF_CONFIG");
  if (const std::optional<std::string> adopted =
          adopt_tf_config(tf_config == nullptr ? "" : tf_config, flags)) {
    note(*adopted);
  }

  const Model model = chosen_model(flags);
  const Topology topology = chosen_topology(flags);
  refuse_bad_combinations(flags, topology.on_gpu);
  const PrecisionChoice precision = chosen_precision(flags, topology.on_gpu);
  std::vector<Warning> data_warnings = survey_data(flags, note);
  const RunSetup setup = run_setup(flags, model, topology, precision.name);
  RunConfig config{
      .setup = setup,
      .model = model,
      .step = step_config(flags, model, setup.batch_size, precision.name),
      .rate = chosen_rate(flags, model, setup.batch_size * setup.batches_per_step, topology),
      .initial_weights = flags.text("load_weights"),
      .input = input_config(flags),
      .engine = engine_config(flags, precision.name, topology.on_gpu),
      .evaluation = evaluation_config(flags, setup),
      .watch = watch_config(flags, setup),
      .display = {.every = flags.integer("display_every"),
                  .smoothing = flags.real("display_perf_ewma"),
                  .accuracy = flags.boolean("print_training_accuracy") || flags.boolean("forward_only")},
      .outputs = {.weights = flags.text("save_weights"),
                  .batch = flags.text("save_batch"),
                  .result = flags.text("json")},
      .strict = flags.boolean("strict"),
      .warnings = std::move(data_warnings)};
  config.setup.network_digest = network_digest(model, config.step.classes);
  choose_threads(flags, config);

  refuse_missing_features(flags);
  std::ranges::for_each(notes_on_idle_flags(flags), note);
  if (config.step.optimizer.clip == 0 && flags.acts(*find_flag("gradient_clip"))) {
    note(flags.argument("gradient_clip") +
         " limits every gradient to 0, so nothing is learnt. Leave the flag out for no clipping.");
  }
  choose_kernels(flags, config.engine, note);
  if (precision.note) {
    note(*precision.note);
  }
  if (topology.note) {
    note(*topology.note);
  }
  if (topology.warning) {
    config.warnings.push_back(*topology.warning);
  }
  if (flags.boolean("eval") && flags.is("job_name", "worker")) {
    note("--eval needs no other task, so this one evaluates alone.");
  }
  configure_job(flags, topology, config);
  name_framework(flags, config.engine, config.setup);
  return config;
}

}  // namespace cnnbench
