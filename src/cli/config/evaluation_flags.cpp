#include "cli/config/evaluation_flags.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

#include "cli/config/input_flags.h"
#include "cli/config/mode_flags.h"
#include "cli/flag_text.h"

namespace cnnbench {
namespace {

using Schedule = std::function<bool(int64_t timed_step)>;

// Evaluation k follows the step that completes floor(k * period) examples.
Schedule every_so_many_examples(double period, int64_t global_batch_size) {
  const auto evaluations_after = [=](int64_t steps) {
    return std::ceil((static_cast<double>(steps) * static_cast<double>(global_batch_size) + 1) /
                     std::max(period, 1.0));
  };
  return [=](int64_t step) { return evaluations_after(step) > evaluations_after(step - 1); };
}

Schedule schedule(const FlagValues& flags, int64_t global_batch_size) {
  const int64_t epoch = chosen_dataset(flags).training_examples;
  if (const int64_t period = flags.integer("eval_during_training_every_n_steps"); period > 0) {
    return [=](int64_t step) { return step % period == 0; };
  }
  if (const double epochs = flags.real("eval_during_training_every_n_epochs"); epochs > 0) {
    return every_so_many_examples(epochs * static_cast<double>(epoch), global_batch_size);
  }
  std::set<int64_t> steps;
  for (const std::string& step : flags.list("eval_during_training_at_specified_steps")) {
    steps.insert(parse_integer(step).value());
  }
  for (const std::string& epochs : flags.list("eval_during_training_at_specified_epochs")) {
    steps.insert(GivenLength{.epochs = parse_real(epochs).value()}.steps(epoch, global_batch_size));
  }
  return [=](int64_t step) { return steps.contains(step); };
}

EvaluationLength length(const FlagValues& flags, int64_t global_batch_size) {
  const GivenLength given = given_length(flags, true);
  const int64_t steps = given.steps(chosen_dataset(flags).validation_examples, global_batch_size);
  if (input_kind(flags) != InputKind::kFiles) {
    return {.steps = steps > 0 ? steps : kDefaultTimedSteps};
  }
  // A length that was meant for the training is no reason to score the same images again and again.
  if (steps == 0 || (!flags.boolean("eval") && !has_evaluation_length(flags))) {
    return {.steps = given.epochs >= 1 ? 0 : steps, .passes = 1};
  }
  if (given.epochs >= 1 && given.epochs == std::floor(given.epochs)) {
    return {.passes = static_cast<int64_t>(given.epochs)};
  }
  return {.steps = steps};
}

}  // namespace

EvaluationConfig evaluation_config(const FlagValues& flags, const RunSetup& setup) {
  EvaluationConfig config{.is_due = schedule(flags, setup.global_batch_size),
                          .pause_seconds = flags.integer("eval_interval_secs")};
  if (flags.integer("eval_batch_size") > 0) {
    config.batch_size = flags.integer("eval_batch_size");
  }
  // An evaluation accumulates nothing, so its step has one batch for each replica.
  const int64_t replicas = setup.global_batch_size / setup.batch_size / setup.batches_per_step;
  config.length = length(flags, config.batch_size.value_or(setup.batch_size) * replicas);
  return config;
}

}  // namespace cnnbench
