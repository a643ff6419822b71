#include "flags/input.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "base/text.h"
#include "flags/checkpoints.h"
#include "flags/commands.h"
#include "flags/workload.h"
#include "input/data_files.h"

namespace cnnbench::flags {
namespace {

// Cached, since many conditions ask for the data set.
const input::Dataset* dataset_in(const std::string& data_dir) {
  static std::map<std::string, const input::Dataset*> recognised;
  if (!recognised.contains(data_dir)) {
    recognised[data_dir] = input::recognise_dataset(data_dir);
  }
  return recognised[data_dir];
}

const input::Dataset& standard_dataset(const FlagValues& flags) {
  const input::Dataset* dataset = input::find_dataset(flags[kDataName]);
  if (dataset == nullptr && input_kind(flags) == input::InputKind::kFiles && !flags[kDryRun]) {
    dataset = dataset_in(flags[kDataDir]);
  }
  // Only where no file will be read: in a dry run, or on a host that lacks the folder.
  if (dataset == nullptr && input_kind(flags) == input::InputKind::kFiles) {
    dataset = input::find_dataset_named_in(flags[kDataDir]);
  }
  return dataset != nullptr ? *dataset : input::datasets().front();
}

struct SurveyedSplit {
  std::shared_ptr<const input::DataFiles> files;
  int64_t examples = 0;
};

struct DataSurvey {
  std::string data_dir;
  SurveyedSplit training;
  SurveyedSplit validation;
};

// Kept, so that the files are listed only once for all the flags that count in epochs.
DataSurvey& last_survey() {
  static DataSurvey survey;
  return survey;
}

bool reads_files(const FlagValues& flags) {
  return input_kind(flags) == input::InputKind::kFiles && !flags[kDryRun];
}

DataSurvey survey_for(const FlagValues& flags) {
  return reads_files(flags) && flags[kDataDir] == last_survey().data_dir ? last_survey() : DataSurvey();
}

SurveyedSplit survey_split(const FlagValues& flags, input::Split split, const NoteSink& note) {
  SurveyedSplit surveyed;
  try {
    surveyed.files = std::make_shared<const input::DataFiles>(
        flags[kEval] ? input::find_evaluation_files(flags[kDataDir])
                     : input::find_data_files(flags[kDataDir], split));
  } catch (const RunError&) {
    return surveyed;  // a parameter server needs no data, and a worker tells its peers why it stops
  }
  std::ranges::for_each(surveyed.files->notes, note);
  const input::Dataset& standard = standard_dataset(flags);
  const input::ExampleCount count =
      input::count_examples(*surveyed.files, split == input::Split::kTraining ? standard.training_examples
                                                                              : standard.validation_examples);
  if (count.estimated) {
    note(formatted(
        "an epoch of the {} split is taken as {} examples, an estimate from a sample of its {} files. "
        "'cnnbench check_data' counts them all.",
        input::name_of(split), count.examples, surveyed.files->files.size()));
  }
  surveyed.examples = count.examples;
  return surveyed;
}

input::Recipe chosen_recipe(const FlagValues& flags) {
  return {.preprocessor = flags[kInputPreprocessor] == InputRecipe::kOfficialModels
                              ? input::Preprocessor::kOfficialModels
                          : flags[kMlPerf] ? input::Preprocessor::kMlPerf
                                           : input::Preprocessor::kDefault,
          .resize = flags[kResizeMethod],
          .distortions = flags[kDistortions],
          .colour_space = flags[kDistortColorInYiq] ? input::ColourSpace::kYiq : input::ColourSpace::kHsv};
}

input::Caching chosen_caching(const FlagValues& flags) {
  if (flags[kDatasetsRepeatCachedSample]) {
    return input::Caching::kFirstRecord;
  }
  return flags[kDatasetsUseCaching] ? input::Caching::kAllRecords : input::Caching::kNone;
}

}  // namespace

bool reads_imagenet(const FlagValues& flags) {
  return kWithData.holds(flags) && chosen_dataset(flags).name == "imagenet";
}

bool has_default_recipe(const FlagValues& flags) {
  return reads_imagenet(flags) && flags[kInputPreprocessor] == InputRecipe::kDefault;
}

bool can_distort(const FlagValues& flags) {
  return kWithData.holds(flags) && !flags[kEval] && (!reads_imagenet(flags) || has_default_recipe(flags));
}

std::optional<std::string> translate_data_name(FlagValues& flags) {
  if (flags[kDataName] != "synthetic") {
    return std::nullopt;
  }
  if (flags.has(kDataDir)) {
    throw UsageError("--data_name=synthetic contradicts " + flags.argument(kDataDir) +
                     ". Leave out one of them.");
  }
  flags.unset(kDataName);
  return "--data_name=synthetic is read as leaving out --data_name and --data_dir: synthetic images of "
         "ImageNet's shape.";
}

std::vector<measure::Warning> survey_data(const FlagValues& flags, const NoteSink& note) {
  DataSurvey& survey = last_survey() = {.data_dir = flags[kDataDir]};
  std::vector<measure::Warning> warnings;
  const measure::Mode mode = chosen_mode(flags);
  if (reads_files(flags) && mode != measure::Mode::kEvaluation) {
    survey.training = survey_split(flags, input::Split::kTraining, note);
  }
  if (reads_files(flags) &&
      (mode == measure::Mode::kEvaluation || mode == measure::Mode::kTrainingAndEvaluation)) {
    survey.validation = survey_split(flags, input::Split::kValidation, note);
  }
  std::vector<std::string> faults;
  for (const SurveyedSplit* split : {&survey.training, &survey.validation}) {
    if (split->files) {
      faults.insert(faults.end(), split->files->faults.begin(), split->files->faults.end());
    }
  }
  if (!faults.empty()) {
    warnings.push_back({.code = "incomplete_data", .message = join(faults, " ")});
  }
  return warnings;
}

input::Dataset chosen_dataset(const FlagValues& flags) {
  input::Dataset dataset = standard_dataset(flags);
  const DataSurvey survey = survey_for(flags);
  if (survey.training.examples > 0) {
    dataset.training_examples = survey.training.examples;
  }
  if (survey.validation.examples > 0) {
    dataset.validation_examples = survey.validation.examples;
  }
  return dataset;
}

input::InputKind input_kind(const FlagValues& flags) {
  if (flags.has(kLoadBatch)) {
    return input::InputKind::kReplayed;
  }
  return flags.has(kDataDir) ? input::InputKind::kFiles : input::InputKind::kSynthetic;
}

input::InputConfig input_config(const FlagValues& flags) {
  const input::PipelineOptions pipeline{
      .dataset = &standard_dataset(flags),
      .recipe = chosen_recipe(flags),
      .caching = chosen_caching(flags),
      .threads = static_cast<int>(flags[kDatasetsNumPrivateThreads]),
      .cycle_length = static_cast<int>(flags[kDatasetsParallelInterleaveCycleLength]),
      .batches_per_group = flags[kBatchGroupSize]};
  const input::InputKind kind = input_kind(flags);
  const DataSurvey survey = survey_for(flags);
  return {pipeline, kind, flags[kind == input::InputKind::kReplayed ? kLoadBatch : kDataDir],
          survey.training.files, survey.validation.files};
}

}  // namespace cnnbench::flags
