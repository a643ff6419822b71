#include "cli/config/step_flags.h"

#include "cli/config/input_flags.h"
#include "engines/registry.h"

namespace cnnbench {
namespace {

Optimizer chosen_optimizer(const FlagValues& flags) {
  const auto real = [&](const char* name) { return static_cast<float>(flags.real(name)); };
  if (flags.is("optimizer", "rmsprop")) {
    return {.kind = OptimizerKind::kRmsProp,
            .momentum = real("rmsprop_momentum"),
            .square_decay = real("rmsprop_decay"),
            .epsilon = real("rmsprop_epsilon")};
  }
  if (flags.is("optimizer", "adam")) {
    if (real("adam_beta1") == 1) {  // the rate is divided by 1 - beta1^t
      throw UsageError(flags.argument("adam_beta1") + " would make every weight infinite. Give less than 1.");
    }
    return {.kind = OptimizerKind::kAdam,
            .momentum = real("adam_beta1"),
            .square_decay = real("adam_beta2"),
            .epsilon = real("adam_epsilon")};
  }
  return {.kind = flags.is("optimizer", "momentum") ? OptimizerKind::kMomentum : OptimizerKind::kSgd,
          .momentum = real("momentum")};
}

LossScaling chosen_loss_scaling(const FlagValues& flags) {
  if (!flags.boolean("use_fp16") && flags.is("precision", "fp32")) {
    return {};
  }
  constexpr double kLeastScale = 1e-15;  // leaves a scaled gradient 23 decades above underflow in fp32
  const double scale = flags.real("fp16_loss_scale");
  if (scale > 0 && scale < kLeastScale) {
    throw UsageError(flags.argument("fp16_loss_scale") +
                     " would round the gradients to 0. Give at least 1e-15, or leave the flag out for 128.");
  }
  return {.scale = scale > 0 ? static_cast<float>(scale) : 128,
          .automatic = flags.boolean("fp16_enable_auto_loss_scale"),
          .growth_steps = flags.integer("fp16_inc_loss_scale_every_n")};
}

}  // namespace

PrecisionChoice chosen_precision(const FlagValues& flags, bool on_gpu) {
  const bool reference = flags.is("engine", "reference");
  const bool has_bf16 = !reference && (on_gpu || flags.boolean("dry_run") || cpu_has_bf16());
  const std::string device = reference ? "the reference engine" : "this CPU";
  if (flags.boolean("use_fp16") && !flags.changed("precision")) {
    if (on_gpu && !reference) {
      return {.name = "fp16"};
    }
    return has_bf16 ? PrecisionChoice{"bf16", "--use_fp16 means bf16 on a CPU."}
                    : PrecisionChoice{"fp32", "--use_fp16: " + device +
                                                  " has no 16-bit arithmetic, so the run is in fp32."};
  }
  if ((flags.is("precision", "fp16") && (!on_gpu || reference)) ||
      (flags.is("precision", "bf16") && !has_bf16)) {
    throw UsageError(flags.argument("precision") + ": " + (has_bf16 ? "the CPU engine" : device) +
                     " has no such arithmetic. Give " + (has_bf16 ? "--precision=bf16" : "--precision=fp32") +
                     ", or --use_fp16 for the best that there is.");
  }
  return {.name = flags.text("precision")};
}

int64_t batches_per_step(const FlagValues& flags) {
  return flags.acts(*find_flag("gradient_accumulation_steps")) ? flags.integer("gradient_accumulation_steps")
                                                               : 1;
}

StepConfig step_config(const FlagValues& flags, const Model& model, int64_t batch_size,
                       const std::string& precision) {
  Optimizer optimizer = chosen_optimizer(flags);
  optimizer.weight_decay = static_cast<float>(flags.real("weight_decay"));
  optimizer.clip = flags.real_if_set("gradient_clip");
  optimizer.bf16_weights = flags.boolean("fp16_vars") && precision != "fp32";
  return {.batch_size = batch_size,
          .classes = model.classes > 0 ? model.classes : chosen_dataset(flags).classes,
          .data_format = flags.is("data_format", "NHWC") ? DataFormat::kNhwc : DataFormat::kNchw,
          .forward_only = flags.boolean("forward_only"),
          .loss_includes_decay = flags.is("loss_type_to_report", "total_loss"),
          .dropout = flags.boolean("dropout"),
          .decays_only_weights = !flags.boolean("decay_biases"),
          .batches_per_step = batches_per_step(flags),
          .loss_scaling = chosen_loss_scaling(flags),
          .optimizer = optimizer};
}

}  // namespace cnnbench
