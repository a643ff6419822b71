#include "cli/conditions.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

constexpr Flag kCheckpoint[] = {
    {.name = "train_dir",
     .type = kText,
     .help = "The folder for checkpoints and summaries. Training goes on from the newest checkpoint in it."},
    {.name = "save_model_steps",
     .type = kInteger,
     .acts = &kWithTrainDir,
     .help = "Timed steps between checkpoints."},
    {.name = "save_model_secs",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTrainDir,
     .help = "Seconds between checkpoints. 0: only at the end."},
    {.name = "max_ckpts_to_keep",
     .type = kInteger,
     .default_text = "5",
     .acts = &kWithTrainDir,
     .help = "Delete all but this many of the newest checkpoints. 0: keep all."},
    {.name = "summary_verbosity",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTrainDir,
     .help = "What TensorBoard gets: 1 for scalars, 2 for a histogram of all gradients too, 3 for each "
             "variable's histograms and images too."},
    {.name = "save_summaries_steps",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTrainDir,
     .help = "Steps between summaries. 0: none."},
};

constexpr Flag kEvaluation[] = {
    {.name = "eval",
     .type = kBoolean,
     .help = "Do not train, but measure the accuracy of saved weights on the validation images."},
    {.name = "eval_dir",
     .type = kText,
     .default_text = "/tmp/tf_cnn_benchmarks/eval",
     .acts = &kWithEval,
     .help = "The folder for an evaluation's summaries."},
    {.name = "eval_interval_secs",
     .type = kInteger,
     .default_text = "0",
     .minimum = -kLargestCount,
     .acts = &kWithEval,
     .help = "Keep evaluating the newest checkpoint, with this pause in between. 0 or less: evaluate once."},
    {.name = "eval_batch_size",
     .type = kInteger,
     .default_text = "0",
     .minimum = -kLargestBatch,
     .maximum = kLargestBatch,
     .acts = &kWithAnyEvaluation,
     .help = "Examples that each replica evaluates in a step. 0 or less: as --batch_size."},
    {.name = "num_eval_batches",
     .type = kInteger,
     .acts = &kWithAnyEvaluation,
     .help = "Steps in an evaluation."},
    {.name = "num_eval_epochs",
     .type = kReal,
     .maximum = kMostEpochs,
     .acts = &kWithAnyEvaluation,
     .help = "Passes over the validation images in an evaluation, instead of --num_eval_batches."},
    {.name = "eval_during_training_every_n_steps",
     .type = kInteger,
     .minimum = 1,
     .help = "Pause to evaluate each time that this many steps have been timed, and at the end."},
    {.name = "eval_during_training_every_n_epochs",
     .type = kReal,
     .maximum = kMostEpochs,
     .help = "The same, counted in epochs."},
    {.name = "eval_during_training_at_specified_steps",
     .type = kInteger,
     .is_list = true,
     .help = "Pause to evaluate after these timed steps, and at the end."},
    {.name = "eval_during_training_at_specified_epochs",
     .type = kReal,
     .maximum = kMostEpochs,
     .is_list = true,
     .help = "The same, counted in epochs."},
    {.name = "stop_at_top_1_accuracy",
     .type = kReal,
     .maximum = 1,
     .help = "Stop training when one of those evaluations reaches this top-1 accuracy."},
    {.name = "collect_eval_results_async",
     .type = kBoolean,
     .acts = &kWithSsd,
     .help = "Score detections while the evaluation goes on."},
};

}  // namespace

constexpr FlagGroup kCheckpointFlags{.title = "Checkpoints and summaries", .flags = kCheckpoint};
constexpr FlagGroup kEvaluationFlags{.title = "Evaluation", .flags = kEvaluation};

}  // namespace cnnbench
