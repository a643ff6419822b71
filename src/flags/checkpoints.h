#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags/flag.h"
#include "flags/workload.h"
#include "run/run_config.h"

// Checkpoints, summaries, and the evaluation of saved or current weights.

namespace cnnbench::flags {

// The eval_during_training_* flags that are set.
std::vector<const Flag*> evaluation_schedules(const FlagValues& flags);

inline constexpr FlagGroup kEvaluationGroup{.position = 90, .title = "Evaluation"};

inline const BooleanFlag kEval(
    kEvaluationGroup, "eval",
    "Measure the accuracy of saved weights on the validation set, instead of training.",
    {.traits = kHasOwnFact | kBooleanInLogs});

inline constexpr Condition kWithEval{"with --eval", [](const FlagValues& f) { return f[kEval]; }};
inline constexpr Condition kWithoutEval{"without --eval", [](const FlagValues& f) { return !f[kEval]; }};
inline constexpr Condition kWithAnyEvaluation{"in a run that evaluates", [](const FlagValues& f) {
                                                return f[kEval] || !evaluation_schedules(f).empty();
                                              }};
inline const TextFlag kEvalDir(kEvaluationGroup, "eval_dir",
                               "The folder for an evaluation's TensorBoard summaries.",
                               {.default_text = "/tmp/tf_cnn_benchmarks/eval",
                                .path = PathUse::kFolder,
                                .acts = &kWithEval,
                                .traits = kProcedural});
inline const IntegerFlag kEvalIntervalSecs(
    kEvaluationGroup, "eval_interval_secs",
    "Evaluate the newest checkpoint again and again, waiting this many seconds in between. 0 or less: "
    "evaluate once.",
    {.default_text = "0", .minimum = -kLargestCount, .acts = &kWithEval, .traits = kSameOnAllWorkers});
inline const IntegerFlag kEvalBatchSize(
    kEvaluationGroup, "eval_batch_size",
    "Examples per replica in each evaluation step. 0 or less: the same as --batch_size.",
    {.default_text = "0", .minimum = -kLargestBatch, .maximum = kLargestBatch, .acts = &kWithAnyEvaluation});
inline const IntegerFlag kNumEvalBatches(kEvaluationGroup, "num_eval_batches",
                                         "Steps in an evaluation. Unset: --num_batches if that is given, or "
                                         "else one pass over the validation set in --data_dir.",
                                         {.acts = &kWithAnyEvaluation, .traits = kProcedural});
inline const RealFlag kNumEvalEpochs(
    kEvaluationGroup, "num_eval_epochs",
    "Passes over the validation set in an evaluation, instead of --num_eval_batches.",
    {.maximum = kMostEpochs, .acts = &kWithAnyEvaluation, .traits = kProcedural});
inline const IntegerFlag kEvalDuringTrainingEveryNSteps(
    kEvaluationGroup, "eval_during_training_every_n_steps",
    "Pause training to evaluate every this many timed steps, and at the end.",
    {.minimum = 1, .traits = kSameOnAllWorkers});
inline const RealFlag kEvalDuringTrainingEveryNEpochs(
    kEvaluationGroup, "eval_during_training_every_n_epochs",
    "Pause training to evaluate every this many epochs, and at the end.",
    {.maximum = kMostEpochs, .traits = kSameOnAllWorkers});
inline const IntegerListFlag kEvalDuringTrainingAtSpecifiedSteps(
    kEvaluationGroup, "eval_during_training_at_specified_steps",
    "Pause training to evaluate after these timed steps, and at the end.", {.traits = kSameOnAllWorkers});
inline const RealListFlag kEvalDuringTrainingAtSpecifiedEpochs(
    kEvaluationGroup, "eval_during_training_at_specified_epochs",
    "Pause training to evaluate after these epochs, and at the end.",
    {.maximum = kMostEpochs, .traits = kSameOnAllWorkers});
inline const RealFlag kStopAtTop1Accuracy(kEvaluationGroup, "stop_at_top_1_accuracy",
                                          "Stop training when an evaluation during training reaches this "
                                          "top-1 accuracy, such as 0.76. Above 1: never stop.",
                                          {.traits = kSameOnAllWorkers});
inline const BooleanFlag kCollectEvalResultsAsync(
    kEvaluationGroup, "collect_eval_results_async",
    "Score detections in the background while the evaluation continues.", {.acts = &kWithSsd});

bool has_summary_period(const FlagValues& flags);

inline constexpr FlagGroup kCheckpointGroup{.position = 80, .title = "Checkpoints and summaries"};

inline const TextFlag kTrainDir(
    kCheckpointGroup, "train_dir",
    "The folder for checkpoints and TensorBoard summaries. Training resumes from the newest checkpoint in "
    "it. With --eval, it may also name one checkpoint, as in FOLDER/model.ckpt-110.",
    {.path = PathUse::kFolder, .traits = kProcedural | kChiefsFile | kForOneRun | kHoldsCheckpoints});

inline constexpr Condition kWhenSaving{"with --train_dir and without --eval",
                                       [](const FlagValues& f) { return f.has(kTrainDir) && !f[kEval]; }};
inline const IntegerFlag kSaveModelSteps(kCheckpointGroup, "save_model_steps",
                                         "Save a checkpoint every this many timed steps.",
                                         {.acts = &kWhenSaving});
inline const IntegerFlag kSaveModelSecs(kCheckpointGroup, "save_model_secs",
                                        "Save a checkpoint every this many seconds. 0: only at the end.",
                                        {.default_text = "0", .acts = &kWhenSaving});
inline const IntegerFlag kMaxCkptsToKeep(kCheckpointGroup, "max_ckpts_to_keep",
                                         "Keep this many of the newest checkpoints that cnnbench saved in "
                                         "the folder, and delete its older ones. 0: keep all.",
                                         {.default_text = "5", .acts = &kWhenSaving});

inline constexpr Condition kWithSummarySteps{"with --save_summaries_steps, and --train_dir or --eval",
                                             has_summary_period};
inline const IntegerFlag kSummaryVerbosity(
    kCheckpointGroup, "summary_verbosity",
    "What to write for TensorBoard: 1 is scalars, 2 adds a histogram of all gradients, and 3 adds images and "
    "histograms of each variable.",
    {.default_text = "0", .acts = &kWithSummarySteps});

inline constexpr Condition kWithSummaryVerbosity{
    "with --summary_verbosity, and --train_dir or --eval",
    [](const FlagValues& f) { return (f.has(kTrainDir) || f[kEval]) && f[kSummaryVerbosity] > 0; }};
inline const IntegerFlag kSaveSummariesSteps(kCheckpointGroup, "save_summaries_steps",
                                             "Write TensorBoard summaries every this many steps. 0: never.",
                                             {.default_text = "0", .acts = &kWithSummaryVerbosity});

run::CheckpointConfig checkpoint_config(const FlagValues& flags);
run::SummaryConfig summary_config(const FlagValues& flags);

bool has_evaluation_length(const FlagValues& flags);

// `setup` is the run's own: that of the training, or under --eval that of the evaluation.
run::EvaluationConfig evaluation_config(const FlagValues& flags, const measure::RunSetup& setup);

// Sets --data_name, and in a run that does not train --model, to what the loaded weights record, unless they
// are given. Returns a note if it has set any. The tasks of a job are left alone: they must agree on both
// before the chief reads a file.
std::optional<std::string> adopt_recorded_network(FlagValues& flags);

// Call it before a model's defaults are adopted, which also give way to what the weights record.
run::GivenSettings given_settings(const FlagValues& flags);

}  // namespace cnnbench::flags
