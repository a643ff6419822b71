#pragma once

#include <cstdint>

#include "flags/devices.h"
#include "flags/flag.h"
#include "flags/workload.h"
#include "graph/optimizer.h"
#include "run/run_config.h"

// The optimizer and the learning rate.

namespace cnnbench::flags {

inline constexpr FlagGroup kOptimizerGroup{.position = 50, .title = "Optimizer"};

inline const EnumFlag<graph::OptimizerKind> kOptimizer(
    kOptimizerGroup, "optimizer",
    "The optimizer. momentum is SGD with Nesterov momentum. adamw is PyTorch's AdamW, and changes two "
    "defaults: --weight_decay to 0.01 and --init_learning_rate to 0.001.",
    {.default_text = "sgd",
     .choices = "sgd,momentum,rmsprop,adam,adamw",
     .acts = &kWhenTraining,
     .traits = kHasOwnFact | kSameOnAllWorkers});
inline const RealFlag kWeightDecay(
    kOptimizerGroup, "weight_decay",
    "The coefficient of the L2 loss, which is half the sum of the squared "
    "weights and biases. Batch norm's parameters are excluded. With --optimizer=adamw there is no L2 loss, "
    "and each step shrinks those weights by X times the learning rate.",
    {.default_text = "4e-05", .acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const BooleanFlag kDecayBiases(kOptimizerGroup, "decay_biases",
                                      "Apply weight decay to biases too. With --nodecay_biases, it covers "
                                      "only the weights of convolutions and dense layers.",
                                      {.default_text = "true",
                                       .acts = &kWhenTraining,
                                       .traits = kSameOnAllWorkers});
inline const RealFlag kLabelSmoothing(
    kOptimizerGroup, "label_smoothing",
    "Spread this share of each label evenly over all classes in the loss, as PyTorch does.",
    {.default_text = "0", .maximum = 1, .acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const IntegerFlag kGradientAccumulationSteps(
    kOptimizerGroup, "gradient_accumulation_steps",
    "Accumulate gradients over this many batches, and update once with their mean. The global batch grows by "
    "this factor, but the memory for activations does not.",
    {.default_text = "1",
     .minimum = 1,
     .maximum = 4096,
     .acts = &kWhenTraining,
     .traits = kHasOwnFact | kSameOnAllWorkers});
inline const RealFlag kGradientClip(
    kOptimizerGroup, "gradient_clip", "Clip each gradient element to the range from -X to X.",
    {.maximum = kInfinity, .acts = &kWhenTraining, .traits = kSameOnAllWorkers});

inline constexpr Condition kWithMomentum{
    "in training with --optimizer=momentum",
    [](const FlagValues& f) { return trains(f) && f[kOptimizer] == graph::OptimizerKind::kMomentum; }};
inline const RealFlag kMomentum(kOptimizerGroup, "momentum", "The momentum coefficient.",
                                {.default_text = "0.9", .acts = &kWithMomentum, .traits = kSameOnAllWorkers});

inline constexpr Condition kWithRmsprop{"in training with --optimizer=rmsprop", [](const FlagValues& f) {
                                          return trains(f) && f[kOptimizer] == graph::OptimizerKind::kRmsProp;
                                        }};
inline const RealFlag kRmspropDecay(
    kOptimizerGroup, "rmsprop_decay", "RMSProp's decay rate for the moving average of squared gradients.",
    {.default_text = "0.9", .maximum = 1, .acts = &kWithRmsprop, .traits = kSameOnAllWorkers});
inline const RealFlag kRmspropMomentum(kOptimizerGroup, "rmsprop_momentum", "RMSProp's momentum coefficient.",
                                       {.default_text = "0.9",
                                        .acts = &kWithRmsprop,
                                        .traits = kSameOnAllWorkers});
inline const RealFlag kRmspropEpsilon(
    kOptimizerGroup, "rmsprop_epsilon", "RMSProp's epsilon, which is added inside the square root.",
    {.default_text = "1.0", .acts = &kWithRmsprop, .traits = kSameOnAllWorkers});

inline constexpr Condition kWithAdam{"in training with --optimizer=adam or adamw", [](const FlagValues& f) {
                                       return trains(f) && graph::is_adam(f[kOptimizer]);
                                     }};
inline const RealFlag kAdamBeta1(
    kOptimizerGroup, "adam_beta1", "Adam's decay rate for the first moment.",
    {.default_text = "0.9", .maximum = 1, .acts = &kWithAdam, .traits = kSameOnAllWorkers});
inline const RealFlag kAdamBeta2(
    kOptimizerGroup, "adam_beta2", "Adam's decay rate for the second moment.",
    {.default_text = "0.999", .maximum = 1, .acts = &kWithAdam, .traits = kSameOnAllWorkers});
inline const RealFlag kAdamEpsilon(
    kOptimizerGroup, "adam_epsilon", "Adam's epsilon, which is added outside the square root.",
    {.default_text = "1e-08", .acts = &kWithAdam, .traits = kSameOnAllWorkers});

bool has_given_rate(const FlagValues& flags);
bool follows_resnet_schedule(const FlagValues& flags);

inline constexpr Condition kWithGivenRate{
    "in training with --init_learning_rate or --piecewise_learning_rate_schedule",
    [](const FlagValues& f) { return trains(f) && has_given_rate(f); }};
inline constexpr Condition kWithResnetRate{"when an ImageNet ResNet trains by its own schedule",
                                           follows_resnet_schedule};

inline constexpr FlagGroup kRateGroup{.position = 60, .title = "Learning rate"};

inline const RealFlag kInitLearningRate(
    kRateGroup, "init_learning_rate",
    "Use this learning rate instead of the model's own schedule. It is not scaled by the batch size.",
    {.acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const RealFlag kNumEpochsPerDecay(
    kRateGroup, "num_epochs_per_decay", "Decay --init_learning_rate every this many epochs.",
    {.default_text = "0", .maximum = kMostEpochs, .acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const RealFlag kLearningRateDecayFactor(
    kRateGroup, "learning_rate_decay_factor", "Each decay multiplies the learning rate by this factor.",
    {.default_text = "0", .acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const RealFlag kMinimumLearningRate(
    kRateGroup, "minimum_learning_rate", "The learning rate never decays below this.",
    {.default_text = "0", .acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const TextFlag kPiecewiseLearningRateSchedule(
    kRateGroup, "piecewise_learning_rate_schedule",
    "Learning rates, separated by the whole epochs at which they change, as in '0.1;30;0.01;60;0.001'. Quote "
    "it for the shell.",
    {.acts = &kWhenTraining, .traits = kSameOnAllWorkers});
inline const RealFlag kNumLearningRateWarmupEpochs(
    kRateGroup, "num_learning_rate_warmup_epochs",
    "Warm the learning rate up linearly from 0 over this many epochs.",
    {.default_text = "0", .maximum = kMostEpochs, .acts = &kWithGivenRate, .traits = kSameOnAllWorkers});
inline const RealFlag kResnetBaseLr(kRateGroup, "resnet_base_lr",
                                    "The peak learning rate for a global batch of 256. Unset: 0.128.",
                                    {.acts = &kWithResnetRate, .traits = kSameOnAllWorkers});

// Sets the flags whose default depends on the optimizer, unless they are given.
void adopt_optimizer_defaults(FlagValues& flags);

int64_t batches_per_step(const FlagValues& flags);

training::StepConfig step_config(const FlagValues& flags, const models::Model& model, int64_t batch_size,
                                 engines::Precision precision);

// The schedule that the flags give, else the model's own. `batch_size` is one replica's. Throws a
// UsageError if the flags of the learning rate do not fit together.
graph::RateSchedule chosen_rate(const FlagValues& flags, const models::Model& model, int64_t batch_size,
                                const Topology& topology);

}  // namespace cnnbench::flags
