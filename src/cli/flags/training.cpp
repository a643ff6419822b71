#include "cli/conditions.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

constexpr Flag kOptimizer[] = {
    {.name = "optimizer",
     .type = kChoice,
     .default_text = "sgd",
     .choices = "sgd,momentum,rmsprop,adam",
     .acts = &kWhenTraining,
     .help = "How gradients change the weights. Momentum is Nesterov's."},
    {.name = "weight_decay",
     .type = kReal,
     .default_text = "4e-05",
     .acts = &kWhenTraining,
     .help = "Factor of the L2 term, half the sum of the squared weights and biases. Batch norm's variables "
             "are left out."},
    {.name = "gradient_clip",
     .type = kReal,
     .maximum = kInfinity,
     .acts = &kWhenTraining,
     .help = "Limit the magnitude of every single gradient element to this."},
    {.name = "momentum",
     .type = kReal,
     .default_text = "0.9",
     .acts = &kWithMomentum,
     .help = "The share of the accumulated gradient that each step keeps."},
    {.name = "rmsprop_decay",
     .type = kReal,
     .default_text = "0.9",
     .maximum = 1,
     .acts = &kWithRmsprop,
     .help = "The share of the mean square that each step keeps."},
    {.name = "rmsprop_momentum",
     .type = kReal,
     .default_text = "0.9",
     .acts = &kWithRmsprop,
     .help = "The share of the previous update that each step keeps."},
    {.name = "rmsprop_epsilon",
     .type = kReal,
     .default_text = "1.0",
     .acts = &kWithRmsprop,
     .help = "Added to the mean square before its root is taken."},
    {.name = "adam_beta1",
     .type = kReal,
     .default_text = "0.9",
     .maximum = 1,
     .acts = &kWithAdam,
     .help = "The share of the mean gradient that each step keeps."},
    {.name = "adam_beta2",
     .type = kReal,
     .default_text = "0.999",
     .maximum = 1,
     .acts = &kWithAdam,
     .help = "The share of the mean square that each step keeps."},
    {.name = "adam_epsilon",
     .type = kReal,
     .default_text = "1e-08",
     .acts = &kWithAdam,
     .help = "Added to the root of the mean square."},
};

constexpr Flag kRate[] = {
    {.name = "init_learning_rate",
     .type = kReal,
     .acts = &kWhenTraining,
     .help = "Use this rate, whatever the batch size, instead of the model's schedule."},
    {.name = "num_epochs_per_decay",
     .type = kReal,
     .default_text = "0",
     .maximum = kMostEpochs,
     .acts = &kWhenTraining,
     .help = "Lower --init_learning_rate each time that this many epochs have passed."},
    {.name = "learning_rate_decay_factor",
     .type = kReal,
     .default_text = "0",
     .acts = &kWhenTraining,
     .help = "What the rate is multiplied by at those times."},
    {.name = "minimum_learning_rate",
     .type = kReal,
     .default_text = "0",
     .acts = &kWhenTraining,
     .help = "The decay stops at this rate."},
    {.name = "piecewise_learning_rate_schedule",
     .type = kText,
     .acts = &kWhenTraining,
     .help = "Rates with the whole epochs at which they change, as in '0.1;30;0.01;60;0.001'. Quote it for "
             "the shell."},
    {.name = "num_learning_rate_warmup_epochs",
     .type = kReal,
     .default_text = "0",
     .maximum = kMostEpochs,
     .acts = &kWithGivenRate,
     .help = "Raise the rate steadily from 0 over this many epochs."},
    {.name = "resnet_base_lr",
     .type = kReal,
     .acts = &kWithResnetRate,
     .help = "The peak rate for a batch of 256. Unset: 0.128."},
};

}  // namespace

constexpr FlagGroup kOptimizerFlags{.title = "Optimizer", .flags = kOptimizer};
constexpr FlagGroup kRateFlags{.title = "Learning rate", .flags = kRate};

}  // namespace cnnbench
