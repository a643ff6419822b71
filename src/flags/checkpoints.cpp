#include "flags/checkpoints.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "cluster/launcher.h"
#include "flags/configure.h"
#include "input/data_files.h"
#include "models/model.h"
#include "run/saved_weights.h"

namespace cnnbench::flags {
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

Schedule evaluation_schedule(const FlagValues& flags, int64_t global_batch_size) {
  const int64_t epoch = chosen_dataset(flags).training_examples;
  if (const int64_t period = flags[kEvalDuringTrainingEveryNSteps]; period > 0) {
    return [=](int64_t step) { return step % period == 0; };
  }
  if (const double epochs = flags[kEvalDuringTrainingEveryNEpochs]; epochs > 0) {
    return every_so_many_examples(epochs * static_cast<double>(epoch), global_batch_size);
  }
  std::set<int64_t> steps;
  for (const int64_t step : flags[kEvalDuringTrainingAtSpecifiedSteps]) {
    steps.insert(step);
  }
  for (const double epochs : flags[kEvalDuringTrainingAtSpecifiedEpochs]) {
    steps.insert(GivenLength{.epochs = epochs}.steps(epoch, global_batch_size));
  }
  return [=](int64_t step) { return steps.contains(step); };
}

run::EvaluationLength evaluation_length(const FlagValues& flags, int64_t global_batch_size) {
  const GivenLength given = given_length(flags, true);
  const int64_t steps = given.steps(chosen_dataset(flags).validation_examples, global_batch_size);
  if (input_kind(flags) != input::InputKind::kFiles) {
    return {.steps = steps > 0 ? steps : kDefaultTimedSteps};
  }
  // A length that was meant for the training is no reason to score the same images again and again.
  if (steps == 0 || (!flags[kEval] && !has_evaluation_length(flags))) {
    return {.steps = given.epochs >= 1 ? 0 : steps, .passes = 1};
  }
  if (given.epochs >= 1 && given.epochs == std::floor(given.epochs)) {
    return {.passes = static_cast<int64_t>(given.epochs)};
  }
  return {.steps = steps};
}

bool runs_alone(const FlagValues& flags) {
  const bool has_hosts = flags.has(kJobName) || std::getenv("TF_CONFIG") != nullptr;
  return (!has_hosts || flags[kEval]) && cluster::current_launch().ranks == 1;
}

bool is_built_in(const std::string& model) { return std::ranges::count(model_names(), model) > 0; }

// False if adopting the data set would cause an error that hides the real one: the weights do not fit the
// run.
bool suits_dataset(const FlagValues& flags, const std::string& dataset) {
  const std::string model = flags[kModel];
  if (input::find_dataset(dataset) == nullptr ||
      (is_built_in(model) && models::find_model(dataset, model) == nullptr)) {
    return false;
  }
  const input::Dataset* in_files =
      input_kind(flags) == input::InputKind::kFiles ? input::recognise_dataset(flags[kDataDir]) : nullptr;
  return in_files == nullptr || in_files->name != "cifar10";
}

}  // namespace

bool has_summary_period(const FlagValues& flags) {
  return (flags.has(kTrainDir) || flags[kEval]) && flags[kSaveSummariesSteps] > 0;
}

run::CheckpointConfig checkpoint_config(const FlagValues& flags) {
  return {.train_dir = flags[kTrainDir],
          .pretrain_dir = flags[kPretrainDir],
          .period_steps = flags[kSaveModelSteps],
          .period_seconds = flags[kSaveModelSecs],
          .most_kept = flags[kMaxCkptsToKeep],
          .most_kept_given = flags.given(kMaxCkptsToKeep)};
}

run::SummaryConfig summary_config(const FlagValues& flags) {
  run::SummaryConfig config{.verbosity = flags[kSummaryVerbosity]};
  config.period_steps = config.verbosity > 0 ? flags[kSaveSummariesSteps] : 0;
  if (flags[kEval]) {
    config.folder = flags[kEvalDir];
    config.optional = !flags.given(kEvalDir);
  } else if (config.period_steps > 0) {
    config.folder = flags[kTrainDir];
  }
  return config;
}

std::vector<const Flag*> evaluation_schedules(const FlagValues& flags) {
  std::vector<const Flag*> schedules;
  for (const Flag* flag :
       FlagList{&kEvalDuringTrainingEveryNSteps, &kEvalDuringTrainingEveryNEpochs,
                &kEvalDuringTrainingAtSpecifiedSteps, &kEvalDuringTrainingAtSpecifiedEpochs}) {
    if (flags.has(*flag) && (flag->is_list || flags.text(*flag) != "0")) {  // a period of 0 is none
      schedules.push_back(flag);
    }
  }
  return schedules;
}

bool has_evaluation_length(const FlagValues& flags) {
  return flags[kNumEvalBatches] > 0 || flags[kNumEvalEpochs] > 0;
}

run::EvaluationConfig evaluation_config(const FlagValues& flags, const measure::RunSetup& setup) {
  run::EvaluationConfig config{.is_due = evaluation_schedule(flags, setup.global_batch_size),
                               .pause_seconds = flags[kEvalIntervalSecs]};
  if (flags[kEvalBatchSize] > 0) {
    config.batch_size = flags[kEvalBatchSize];
  }
  // An evaluation accumulates nothing, so its step has one batch for each replica.
  const int64_t replicas = setup.global_batch_size / setup.batch_size / setup.batches_per_step;
  config.length = evaluation_length(flags, config.batch_size.value_or(setup.batch_size) * replicas);
  return config;
}

std::optional<std::string> adopt_recorded_network(FlagValues& flags) {
  if (flags[kDryRun] || !runs_alone(flags)) {
    return std::nullopt;
  }
  const std::optional<training::WeightsRecord> record = run::peek_at_record(
      {.train_dir = flags[kTrainDir], .pretrain_dir = flags[kPretrainDir]}, flags[kLoadWeights]);
  if (!record) {
    return std::nullopt;
  }
  std::vector<std::string> adopted;
  const auto set = [&](const auto& flag, const std::string& value) {
    flags.set(flag, value);
    adopted.push_back(flags.argument(flag));
  };
  std::error_code ignored;
  if (!flags.given(kModel) && flags[kModel] != record->model && !trains(flags) &&
      (is_built_in(record->model) || std::filesystem::is_regular_file(record->model, ignored))) {
    set(kModel, record->model);
  }
  if (!flags.given(kDataName) && chosen_dataset(flags).name != record->dataset &&
      suits_dataset(flags, record->dataset)) {
    set(kDataName, record->dataset);
  }
  if (adopted.empty()) {
    return std::nullopt;
  }
  return formatted("the saved weights were trained with {}, so this run uses that too.", join(adopted, " "));
}

run::GivenSettings given_settings(const FlagValues& flags) {
  return {.data_format = flags.given(kDataFormat),
          .input_preprocessor = flags.given(kInputPreprocessor),
          .ml_perf = flags.given(kMlPerf),
          .resize_method = flags.given(kResizeMethod),
          .image_mean = flags.has(kImageMean),
          .image_std = flags.has(kImageStd),
          .crop_fraction = flags.has(kCropFraction),
          .first_label = flags.has(kFirstLabel)};
}

}  // namespace cnnbench::flags
