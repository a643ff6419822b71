#include "cli/config/mode_flags.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "cli/config/input_flags.h"

namespace cnnbench {
namespace {

constexpr int64_t kDefaultWarmupSteps = 10;
constexpr int64_t kUnlimitedSteps = 1'000'000'000;  // the header needs a number

int64_t warmup_steps(const FlagValues& flags) {
  if (flags.has("num_warmup_batches")) {
    return flags.integer("num_warmup_batches");
  }
  const int64_t threshold = flags.integer("autotune_threshold");
  return std::max(kDefaultWarmupSteps, 5 * threshold * threshold);
}

}  // namespace

Mode chosen_mode(const FlagValues& flags) {
  if (flags.boolean("eval")) {
    return Mode::kEvaluation;
  }
  if (flags.boolean("forward_only")) {
    return Mode::kForwardOnly;
  }
  return evaluation_schedules(flags).empty() ? Mode::kTraining : Mode::kTrainingAndEvaluation;
}

std::vector<std::string> evaluation_schedules(const FlagValues& flags) {
  std::vector<std::string> names;
  for (const char* ending :
       {"every_n_steps", "every_n_epochs", "at_specified_steps", "at_specified_epochs"}) {
    const std::string name = std::string("eval_during_training_") + ending;
    if (flags.has(name) && (find_flag(name)->is_list || !flags.is(name, "0"))) {  // a period of 0 is none
      names.push_back(name);
    }
  }
  return names;
}

int64_t steps_in_epochs(double epochs, int64_t examples_per_epoch, int64_t global_batch_size) {
  const auto examples = static_cast<int64_t>(epochs * static_cast<double>(examples_per_epoch));
  return divide_up(std::max<int64_t>(examples, 1), global_batch_size);
}

bool has_evaluation_length(const FlagValues& flags) {
  return flags.integer("num_eval_batches") > 0 || flags.real("num_eval_epochs") > 0;
}

GivenLength given_length(const FlagValues& flags, bool of_evaluation) {
  const bool own = of_evaluation && has_evaluation_length(flags);
  return {.batches = flags.integer(own ? "num_eval_batches" : "num_batches"),
          .epochs = flags.real(own ? "num_eval_epochs" : "num_epochs")};
}

bool has_open_length(const FlagValues& flags) {
  const GivenLength given = given_length(flags, false);
  const bool ends_otherwise =
      flags.real("run_seconds") > 0 || flags.real("stop_at_interval_percent") > 0 || flags.boolean("burn_in");
  return ends_otherwise && !flags.boolean("eval") && given.batches == 0 && given.epochs == 0;
}

RunLength run_length(const FlagValues& flags, int64_t global_batch_size) {
  const bool evaluates = flags.boolean("eval");
  const Dataset& dataset = chosen_dataset(flags);
  const int64_t examples = evaluates ? dataset.validation_examples : dataset.training_examples;

  int64_t steps = given_length(flags, evaluates).steps(examples, global_batch_size);
  if (has_open_length(flags)) {
    steps = kUnlimitedSteps;
  } else if (steps == 0) {
    const bool one_pass = evaluates && input_kind(flags) == InputKind::kFiles;
    steps = one_pass ? divide_up(examples, global_batch_size) : kDefaultTimedSteps;
  }
  const int64_t wanted_warmup = evaluates ? 0 : warmup_steps(flags);
  const int64_t warmup = round_up(wanted_warmup, std::max<int64_t>(flags.integer("batch_group_size"), 1));
  return {.warmup_steps = warmup,
          .warmup_was_rounded = warmup != wanted_warmup,
          .timed_steps = steps,
          .epochs = static_cast<double>(steps) * static_cast<double>(global_batch_size) /
                    static_cast<double>(examples)};
}

}  // namespace cnnbench
