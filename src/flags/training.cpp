#include "flags/training.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "flags/cluster.h"
#include "flags/input.h"
#include "flags/outputs.h"
#include "models/model.h"

namespace cnnbench::flags {
namespace {

graph::Optimizer chosen_optimizer(const FlagValues& flags) {
  const auto real = [&](const RealFlag& flag) { return static_cast<float>(flags[flag]); };
  if (flags[kOptimizer] == graph::OptimizerKind::kRmsProp) {
    return {.kind = graph::OptimizerKind::kRmsProp,
            .momentum = real(kRmspropMomentum),
            .square_decay = real(kRmspropDecay),
            .epsilon = real(kRmspropEpsilon)};
  }
  if (graph::is_adam(flags[kOptimizer])) {
    if (real(kAdamBeta1) == 1) {  // the learning rate is divided by 1 - beta1^t
      throw UsageError(flags.argument(kAdamBeta1) + " would make every weight infinite. Give less than 1.");
    }
    if (flags[kOptimizer] == graph::OptimizerKind::kAdamW && real(kAdamBeta2) == 1) {  // 0 / 0
      throw UsageError(flags.argument(kAdamBeta2) + " would make every weight NaN. Give less than 1.");
    }
    return {.kind = flags[kOptimizer],
            .momentum = real(kAdamBeta1),
            .square_decay = real(kAdamBeta2),
            .epsilon = real(kAdamEpsilon)};
  }
  return {.kind = flags[kOptimizer], .momentum = real(kMomentum)};
}

training::LossScaling chosen_loss_scaling(const FlagValues& flags) {
  if (!kWithSixteenBits.holds(flags)) {
    return {};
  }
  constexpr double kLeastScale = 1e-15;  // leaves a scaled gradient 23 decades above underflow in fp32
  const double scale = flags[kFp16LossScale];
  if (scale > 0 && scale < kLeastScale) {
    throw UsageError(flags.argument(kFp16LossScale) +
                     " would round the gradients to 0. Give at least 1e-15, or leave the flag out for 128.");
  }
  return {.scale = scale > 0 ? static_cast<float>(scale) : 128,
          .automatic = flags[kFp16EnableAutoLossScale],
          .growth_steps = flags[kFp16IncLossScaleEveryN]};
}

models::RateContext rate_context(const FlagValues& flags, int64_t batch_size, const Topology& topology) {
  // Behind parameter servers every worker's update is a step of its own, so a step sees one worker's batch.
  const bool workers_share_steps =
      !updates_by(flags, {VariableUpdate::kParameterServer, VariableUpdate::kDistributedReplicated});
  return {.global_batch = batch_size * topology.replicas * (workers_share_steps ? topology.workers : 1),
          .training_examples = chosen_dataset(flags).training_examples,
          .summed_replicas =
              flags[kVariableUpdate] == VariableUpdate::kReplicated ? static_cast<int>(topology.replicas) : 1,
          .resnet_base_rate = flags.real_if_set(kResnetBaseLr)};
}

int64_t whole_steps(double epochs, const models::RateContext& context) {
  const double steps_per_epoch =
      static_cast<double>(context.training_examples) / static_cast<double>(context.global_batch);
  return static_cast<int64_t>(steps_per_epoch * epochs);
}

// A schedule before its warm-up, which rises to `first_rate`.
struct GivenRate {
  graph::RateSchedule schedule;
  double first_rate = 0;
};

GivenRate piecewise_from_flags(const FlagValues& flags, const models::RateContext& context) {
  for (const Flag* flag :
       FlagList{&kInitLearningRate, &kNumEpochsPerDecay, &kLearningRateDecayFactor, &kMinimumLearningRate}) {
    if (flags.changed(*flag)) {
      throw UsageError(flags.argument(kPiecewiseLearningRateSchedule) +
                       " sets every rate itself. Leave out " + flags.argument(*flag) + ".");
    }
  }
  const auto error = [&](const std::string& fault) {
    return UsageError(flags.argument(kPiecewiseLearningRateSchedule) + ": " + fault +
                      ". Give rates with rising whole epochs between them, as in '0.1;30;0.01;60;0.001'.");
  };
  const auto rate_in = [&](const std::string& field) {
    const double rate = parse_real(field).value_or(-1);
    if (!(rate >= 0 && rate <= kLargestCount)) {
      throw error("'" + field + "' is no learning rate");
    }
    return rate;
  };

  const std::vector<std::string> fields = split(flags[kPiecewiseLearningRateSchedule], ';');
  if (fields.size() % 2 == 0) {
    throw error("it has an even number of fields");
  }
  const double first_rate = rate_in(fields[0]);
  std::vector<graph::RateChange> changes;
  double previous_epoch = 0;
  for (size_t i = 1; i < fields.size(); i += 2) {
    const auto epoch = static_cast<double>(parse_integer(fields[i]).value_or(-1));
    if (epoch < previous_epoch || epoch > kMostEpochs) {
      throw error("'" + fields[i] + "' cannot be the next epoch");
    }
    changes.push_back({.first_step = whole_steps(epoch, context), .rate = rate_in(fields[i + 1])});
    previous_epoch = epoch;
  }
  return {.schedule = graph::piecewise_rate(first_rate, std::move(changes)), .first_rate = first_rate};
}

GivenRate staircase_from_flags(const FlagValues& flags, const models::RateContext& context) {
  for (const Flag* flag : FlagList{&kInitLearningRate, &kNumEpochsPerDecay, &kLearningRateDecayFactor}) {
    if (!flags.changed(*flag)) {
      throw UsageError(
          "a decaying rate (down to --minimum_learning_rate) needs all of --init_learning_rate, "
          "--num_epochs_per_decay and --learning_rate_decay_factor. Add --" +
          std::string(flag->name) + ".");
    }
  }
  const int64_t period = whole_steps(flags[kNumEpochsPerDecay], context);
  if (period < 1) {
    throw UsageError(flags.argument(kNumEpochsPerDecay) + " is less than one step of " +
                     std::to_string(context.global_batch) + " examples. Give more.");
  }
  const double first_rate = flags[kInitLearningRate];
  return {.schedule = graph::staircase_rate(first_rate, flags[kLearningRateDecayFactor], period,
                                            flags[kMinimumLearningRate]),
          .first_rate = first_rate};
}

std::optional<GivenRate> given_rate(const FlagValues& flags, const models::RateContext& context) {
  if (flags.has(kPiecewiseLearningRateSchedule)) {
    return piecewise_from_flags(flags, context);
  }
  if (flags.changed(kNumEpochsPerDecay) || flags.changed(kLearningRateDecayFactor) ||
      flags.changed(kMinimumLearningRate)) {
    return staircase_from_flags(flags, context);
  }
  if (const std::optional<double> rate = flags.real_if_set(kInitLearningRate)) {
    return GivenRate{.schedule = graph::constant_rate(*rate), .first_rate = *rate};
  }
  return std::nullopt;
}

}  // namespace

bool has_given_rate(const FlagValues& flags) {
  return flags.has(kInitLearningRate) || flags.has(kPiecewiseLearningRateSchedule);
}

bool follows_resnet_schedule(const FlagValues& flags) {
  return trains(flags) && !has_given_rate(flags) && flags[kModel].starts_with("resnet") &&
         models::find_model("imagenet", flags[kModel]) != nullptr;
}

// PyTorch's defaults. The models' own rates are for SGD, and about 100 times too large for AdamW.
void adopt_optimizer_defaults(FlagValues& flags) {
  if (!trains(flags) || flags[kOptimizer] != graph::OptimizerKind::kAdamW) {
    return;
  }
  if (!flags.given(kWeightDecay)) {
    flags.parse(kWeightDecay, "0.01");
  }
  if (!has_given_rate(flags)) {
    flags.parse(kInitLearningRate, "0.001");
  }
}

int64_t batches_per_step(const FlagValues& flags) {
  return flags.acts(kGradientAccumulationSteps) ? flags[kGradientAccumulationSteps] : 1;
}

training::StepConfig step_config(const FlagValues& flags, const models::Model& model, int64_t batch_size,
                                 engines::Precision precision) {
  graph::Optimizer optimizer = chosen_optimizer(flags);
  (optimizer.kind == graph::OptimizerKind::kAdamW ? optimizer.decoupled_decay : optimizer.weight_decay) =
      static_cast<float>(flags[kWeightDecay]);
  optimizer.clip = flags.real_if_set(kGradientClip);
  optimizer.bf16_weights = flags[kFp16Vars] && precision != engines::Precision::kFp32;
  return {.batch_size = batch_size,
          .classes = model.classes > 0 ? model.classes : chosen_dataset(flags).classes,
          .data_format = flags[kDataFormat],
          .forward_only = flags[kForwardOnly],
          .loss_includes_decay = flags[kLossTypeToReport] == ReportedLoss::kTotal,
          .label_smoothing = static_cast<float>(flags[kLabelSmoothing]),
          .dropout = flags[kDropout],
          .decays_only_weights = !flags[kDecayBiases],
          .batches_per_step = batches_per_step(flags),
          .loss_scaling = chosen_loss_scaling(flags),
          .optimizer = optimizer};
}

graph::RateSchedule chosen_rate(const FlagValues& flags, const models::Model& model, int64_t batch_size,
                                const Topology& topology) {
  const models::RateContext context = rate_context(flags, batch_size, topology);
  const std::optional<GivenRate> given = given_rate(flags, context);
  if (!given) {
    return model.default_rate(context);
  }
  const int64_t ramp_steps = whole_steps(flags[kNumLearningRateWarmupEpochs], context);
  return ramp_steps > 0 ? graph::with_linear_ramp(given->schedule, given->first_rate, ramp_steps)
                        : given->schedule;
}

}  // namespace cnnbench::flags
