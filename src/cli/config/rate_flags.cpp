#include "cli/config/rate_flags.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "cli/config/input_flags.h"
#include "cli/flag_text.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

constexpr const char* kPiecewise = "piecewise_learning_rate_schedule";

RateContext rate_context(const FlagValues& flags, int64_t batch_size, const Topology& topology) {
  // Behind parameter servers every worker's update is a step of its own, so a step sees one worker's batch.
  const bool workers_share_steps = !flags.is("variable_update", "parameter_server") &&
                                   !flags.is("variable_update", "distributed_replicated");
  return {
      .global_batch = batch_size * topology.replicas * (workers_share_steps ? topology.workers : 1),
      .training_examples = chosen_dataset(flags).training_examples,
      .summed_replicas = flags.is("variable_update", "replicated") ? static_cast<int>(topology.replicas) : 1,
      .resnet_base_rate = flags.real_if_set("resnet_base_lr")};
}

int64_t whole_steps(double epochs, const RateContext& context) {
  const double steps_per_epoch =
      static_cast<double>(context.training_examples) / static_cast<double>(context.global_batch);
  return static_cast<int64_t>(steps_per_epoch * epochs);
}

// A schedule before its warm-up, which rises to `first_rate`.
struct GivenRate {
  RateSchedule schedule;
  double first_rate = 0;
};

GivenRate piecewise_from_flags(const FlagValues& flags, const RateContext& context) {
  for (const char* other : {"init_learning_rate", "num_epochs_per_decay", "learning_rate_decay_factor",
                            "minimum_learning_rate"}) {
    if (flags.changed(other)) {
      throw UsageError(flags.argument(kPiecewise) + " sets every rate itself. Leave out " +
                       flags.argument(other) + ".");
    }
  }
  const auto error = [&](const std::string& fault) {
    return UsageError(flags.argument(kPiecewise) + ": " + fault +
                      ". Give rates with rising whole epochs between them, as in '0.1;30;0.01;60;0.001'.");
  };
  const auto rate_in = [&](const std::string& field) {
    const double rate = parse_real(field).value_or(-1);
    if (!(rate >= 0 && rate <= kLargestCount)) {
      throw error("'" + field + "' is no learning rate");
    }
    return rate;
  };

  const std::vector<std::string> fields = split(flags.text(kPiecewise), ';');
  if (fields.size() % 2 == 0) {
    throw error("it has an even number of fields");
  }
  const double first_rate = rate_in(fields[0]);
  std::vector<RateChange> changes;
  double previous_epoch = 0;
  for (size_t i = 1; i < fields.size(); i += 2) {
    const auto epoch = static_cast<double>(parse_integer(fields[i]).value_or(-1));
    if (epoch < previous_epoch || epoch > kMostEpochs) {
      throw error("'" + fields[i] + "' cannot be the next epoch");
    }
    changes.push_back({.first_step = whole_steps(epoch, context), .rate = rate_in(fields[i + 1])});
    previous_epoch = epoch;
  }
  return {.schedule = piecewise_rate(first_rate, std::move(changes)), .first_rate = first_rate};
}

GivenRate staircase_from_flags(const FlagValues& flags, const RateContext& context) {
  for (const char* needed : {"init_learning_rate", "num_epochs_per_decay", "learning_rate_decay_factor"}) {
    if (!flags.changed(needed)) {
      throw UsageError(
          "a decaying rate (down to --minimum_learning_rate) needs all of --init_learning_rate, "
          "--num_epochs_per_decay and --learning_rate_decay_factor. Add --" +
          std::string(needed) + ".");
    }
  }
  const int64_t period = whole_steps(flags.real("num_epochs_per_decay"), context);
  if (period < 1) {
    throw UsageError(flags.argument("num_epochs_per_decay") + " is less than one step of " +
                     std::to_string(context.global_batch) + " examples. Give more.");
  }
  const double first_rate = flags.real("init_learning_rate");
  return {.schedule = staircase_rate(first_rate, flags.real("learning_rate_decay_factor"), period,
                                     flags.real("minimum_learning_rate")),
          .first_rate = first_rate};
}

std::optional<GivenRate> given_rate(const FlagValues& flags, const RateContext& context) {
  if (flags.has(kPiecewise)) {
    return piecewise_from_flags(flags, context);
  }
  if (flags.changed("num_epochs_per_decay") || flags.changed("learning_rate_decay_factor") ||
      flags.changed("minimum_learning_rate")) {
    return staircase_from_flags(flags, context);
  }
  if (const std::optional<double> rate = flags.real_if_set("init_learning_rate")) {
    return GivenRate{.schedule = constant_rate(*rate), .first_rate = *rate};
  }
  return std::nullopt;
}

}  // namespace

RateSchedule chosen_rate(const FlagValues& flags, const Model& model, int64_t batch_size,
                         const Topology& topology) {
  const RateContext context = rate_context(flags, batch_size, topology);
  const std::optional<GivenRate> given = given_rate(flags, context);
  if (!given) {
    return model.default_rate(context);
  }
  const int64_t ramp_steps = whole_steps(flags.real("num_learning_rate_warmup_epochs"), context);
  return ramp_steps > 0 ? with_linear_ramp(given->schedule, given->first_rate, ramp_steps) : given->schedule;
}

}  // namespace cnnbench
