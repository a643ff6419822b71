#include "cli/mode_flags.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "cli/input_flags.h"

namespace cnnbench {
namespace {

constexpr int64_t kDefaultTimedSteps = 100;
constexpr int64_t kDefaultWarmupSteps = 10;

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
    if (const std::string name = std::string("eval_during_training_") + ending; flags.has(name)) {
      names.push_back(name);
    }
  }
  return names;
}

RunLength run_length(const FlagValues& flags, int64_t global_batch_size) {
  const bool evaluates = flags.boolean("eval");
  const Dataset& dataset = chosen_dataset(flags);
  const int64_t examples = evaluates ? dataset.validation_examples : dataset.training_examples;

  // 0 means unset in all four flags.
  const bool own_length =
      evaluates && (flags.integer("num_eval_batches") > 0 || flags.real("num_eval_epochs") > 0);
  int64_t steps = flags.integer(own_length ? "num_eval_batches" : "num_batches");
  const double epochs = flags.real(own_length ? "num_eval_epochs" : "num_epochs");
  if (epochs > 0) {
    const auto wanted = static_cast<int64_t>(epochs * static_cast<double>(examples));
    steps = divide_up(std::max<int64_t>(wanted, 1), global_batch_size);
  } else if (steps == 0) {
    const bool one_pass = evaluates && input_kind(flags) == InputKind::kFiles;
    steps = one_pass ? divide_up(examples, global_batch_size) : kDefaultTimedSteps;
  }
  return {.warmup_steps = evaluates ? 0 : warmup_steps(flags),
          .timed_steps = steps,
          .epochs = static_cast<double>(steps) * static_cast<double>(global_batch_size) /
                    static_cast<double>(examples)};
}

}  // namespace cnnbench
