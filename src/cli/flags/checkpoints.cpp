#include "cli/flag_values.h"
#include "cli/flags/conditions.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

bool has_summary_folder(const FlagValues& flags) { return flags.has("train_dir") || flags.boolean("eval"); }

constexpr Condition kWhenSaving{"with --train_dir and without --eval",
                                [](const FlagValues& f) { return f.has("train_dir") && !f.boolean("eval"); }};
constexpr Condition kWithSummarySteps{
    "with --save_summaries_steps, and --train_dir or --eval",
    [](const FlagValues& f) { return has_summary_folder(f) && f.integer("save_summaries_steps") > 0; }};
constexpr Condition kWithSummaryVerbosity{
    "with --summary_verbosity, and --train_dir or --eval",
    [](const FlagValues& f) { return has_summary_folder(f) && f.integer("summary_verbosity") > 0; }};

constexpr Flag kCheckpoint[] = {
    {.name = "train_dir",
     .type = kText,
     .path = PathUse::kFolder,
     .help = "The folder for checkpoints and summaries. Training goes on from the newest checkpoint in it. "
             "With --eval, also one checkpoint, as in FOLDER/model.ckpt-110."},
    {.name = "save_model_steps",
     .type = kInteger,
     .acts = &kWhenSaving,
     .help = "Timed steps between checkpoints."},
    {.name = "save_model_secs",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWhenSaving,
     .help = "Seconds between checkpoints. 0: only at the end."},
    {.name = "max_ckpts_to_keep",
     .type = kInteger,
     .default_text = "5",
     .acts = &kWhenSaving,
     .help = "Delete all but this many of the newest checkpoints that cnnbench saved in the folder. 0: keep "
             "all."},
    {.name = "summary_verbosity",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithSummarySteps,
     .help = "What TensorBoard gets: 1 for scalars, 2 for a histogram of all gradients too, 3 for each "
             "variable's histograms and images too."},
    {.name = "save_summaries_steps",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithSummaryVerbosity,
     .help = "Steps between summaries. 0: none."},
};

constexpr Flag kEvaluation[] = {
    {.name = "eval",
     .type = kBoolean,
     .help = "Do not train, but measure the accuracy of saved weights on the validation images."},
    {.name = "eval_dir",
     .type = kText,
     .path = PathUse::kFolder,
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
     .help = "Steps in an evaluation. Unset: as --num_batches, or else one pass over --data_dir."},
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
     .help = "Stop training when one of those evaluations reaches this top-1 accuracy. Above 1: never stop."},
    {.name = "collect_eval_results_async",
     .type = kBoolean,
     .acts = &kWithSsd,
     .help = "Score detections while the evaluation goes on."},
};

}  // namespace

constexpr FlagGroup kCheckpointFlags{.title = "Checkpoints and summaries", .flags = kCheckpoint};
constexpr FlagGroup kEvaluationFlags{.title = "Evaluation", .flags = kEvaluation};

}  // namespace cnnbench
