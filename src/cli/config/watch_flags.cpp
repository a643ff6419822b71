#include "cli/config/watch_flags.h"

#include "cli/config/flag_settings.h"
#include "cli/config/input_flags.h"
#include "cli/config/mode_flags.h"
#include "cli/flag_text.h"

namespace cnnbench {
namespace {

SummaryConfig summary_config(const FlagValues& flags) {
  SummaryConfig config{.verbosity = flags.integer("summary_verbosity")};
  config.period_steps = config.verbosity > 0 ? flags.integer("save_summaries_steps") : 0;
  if (flags.boolean("eval")) {
    config.folder = flags.text("eval_dir");
    config.optional = !flags.given("eval_dir");
  } else if (config.period_steps > 0) {
    config.folder = flags.text("train_dir");
  }
  return config;
}

MlPerfConfig mlperf_config(const FlagValues& flags, const RunSetup& setup) {
  constexpr double kResnetRampEpochs = 5;
  const bool given_rate = flags.has("init_learning_rate") || flags.has("piecewise_learning_rate_schedule");
  const double ramp_epochs = given_rate ? flags.real("num_learning_rate_warmup_epochs") : kResnetRampEpochs;
  const double steps_per_epoch =
      static_cast<double>(setup.training_examples) / static_cast<double>(setup.global_batch_size);
  const bool official = flags.is("input_preprocessor", "official_models_imagenet");
  MlPerfConfig config{.validation_examples = chosen_dataset(flags).validation_examples,
                      .rate_ramp_steps = static_cast<int64_t>(steps_per_epoch * ramp_epochs),
                      .uses_boxes = official || !flags.boolean("ml_perf"),
                      .subtracts_means = official || flags.boolean("ml_perf")};
  if (flags.real("eval_during_training_every_n_epochs") > 0) {
    config.first_evaluation_epoch = flags.real("eval_during_training_every_n_epochs");
  } else if (flags.has("eval_during_training_at_specified_epochs")) {
    config.first_evaluation_epoch =
        parse_real(flags.list("eval_during_training_at_specified_epochs").front());
  }
  return config;
}

StopConfig stop_config(const FlagValues& flags) {
  constexpr double kDefaultRunSeconds = 600;
  const double given = flags.real("run_seconds");
  return {.seconds = given == 0 && has_open_length(flags) ? kDefaultRunSeconds : given,
          .relative_half_width = flags.real("stop_at_interval_percent") / 100};
}

}  // namespace

WatchConfig watch_config(const FlagValues& flags, const RunSetup& setup) {
  WatchConfig config{
      .checkpoints = {.train_dir = flags.text("train_dir"),
                      .pretrain_dir = flags.text("pretrain_dir"),
                      .period_steps = flags.integer("save_model_steps"),
                      .period_seconds = flags.integer("save_model_secs"),
                      .most_kept = flags.integer("max_ckpts_to_keep"),
                      .most_kept_given = flags.given("max_ckpts_to_keep")},
      .rescue_dir = flags.text("train_dir"),
      .summaries = summary_config(flags),
      .trace = {.file = flags.text("trace_file"), .chrome_format = flags.boolean("use_chrome_trace_format")},
      .benchmark_log = {.folder = flags.text("benchmark_log_dir"),
                        .test_id = flags.text("benchmark_test_id")},
      .profile = flags.boolean("profile"),
      .label = flags.text("label"),
      .flags = flag_settings(flags, setup)};
  if (!flags.boolean("eval")) {
    config.stop = stop_config(flags);
    config.burn_in_period_steps = flags.boolean("burn_in") ? flags.integer("burn_in_check_every") : 0;
  }
  if (flags.boolean("ml_perf_compliance_logging")) {
    config.mlperf = mlperf_config(flags, setup);
  }
  return config;
}

}  // namespace cnnbench
