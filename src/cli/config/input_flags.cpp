#include "cli/config/input_flags.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "base/format.h"
#include "base/text.h"
#include "cli/config/mode_flags.h"
#include "input/data_files.h"
#include "input/example_count.h"

namespace cnnbench {
namespace {

// Many flags ask for the data set, and the files are looked at only for the first.
const Dataset* dataset_in(const std::string& data_dir) {
  static std::map<std::string, const Dataset*> recognised;
  if (!recognised.contains(data_dir)) {
    recognised[data_dir] = recognise_dataset(data_dir);
  }
  return recognised[data_dir];
}

const Dataset& standard_dataset(const FlagValues& flags) {
  const Dataset* dataset = find_dataset(flags.text("data_name"));
  if (dataset == nullptr && input_kind(flags) == InputKind::kFiles && !flags.boolean("dry_run")) {
    dataset = dataset_in(flags.text("data_dir"));
  }
  // Only where no file will be read: in a dry run, or on a host that lacks the folder.
  if (dataset == nullptr && input_kind(flags) == InputKind::kFiles) {
    dataset = find_dataset_named_in(flags.text("data_dir"));
  }
  return dataset != nullptr ? *dataset : datasets().front();
}

struct SurveyedSplit {
  std::shared_ptr<const DataFiles> files;
  int64_t examples = 0;
};

struct DataSurvey {
  std::string data_dir;
  SurveyedSplit training;
  SurveyedSplit validation;
};

// Many flags count in epochs, and the files are listed once for them all.
DataSurvey& last_survey() {
  static DataSurvey survey;
  return survey;
}

bool reads_files(const FlagValues& flags) {
  return input_kind(flags) == InputKind::kFiles && !flags.boolean("dry_run");
}

DataSurvey survey_for(const FlagValues& flags) {
  return reads_files(flags) && flags.is("data_dir", last_survey().data_dir) ? last_survey() : DataSurvey();
}

SurveyedSplit survey_split(const FlagValues& flags, Split split,
                           const std::function<void(const std::string&)>& note) {
  SurveyedSplit surveyed;
  try {
    surveyed.files = std::make_shared<const DataFiles>(flags.boolean("eval")
                                                           ? find_evaluation_files(flags.text("data_dir"))
                                                           : find_data_files(flags.text("data_dir"), split));
  } catch (const RunError&) {
    return surveyed;  // a parameter server needs no data, and a worker tells its peers why it stops
  }
  std::ranges::for_each(surveyed.files->notes, note);
  const Dataset& standard = standard_dataset(flags);
  const ExampleCount count = count_examples(
      *surveyed.files, split == Split::kTraining ? standard.training_examples : standard.validation_examples);
  if (count.estimated) {
    note(formatted(
        "an epoch of the {} split is taken as {} examples, an estimate from a sample of its {} files. "
        "'cnnbench check_data' counts them all.",
        name_of(split), count.examples, surveyed.files->files.size()));
  }
  surveyed.examples = count.examples;
  return surveyed;
}

Recipe chosen_recipe(const FlagValues& flags) {
  using enum ResizeMethod;
  const std::map<std::string, ResizeMethod> methods = {{"nearest", kNearest},
                                                       {"bilinear", kBilinear},
                                                       {"bicubic", kBicubic},
                                                       {"area", kArea},
                                                       {"round_robin", kRoundRobin}};
  Recipe recipe{
      .preprocessor = flags.boolean("ml_perf") ? Preprocessor::kMlPerf : Preprocessor::kDefault,
      .resize = methods.at(flags.text("resize_method")),
      .distortions = flags.boolean("distortions"),
      .colour_space = flags.boolean("distort_color_in_yiq") ? ColourSpace::kYiq : ColourSpace::kHsv};
  if (flags.is("input_preprocessor", "official_models_imagenet")) {
    recipe.preprocessor = Preprocessor::kOfficialModels;
  }
  return recipe;
}

Caching chosen_caching(const FlagValues& flags) {
  if (flags.boolean("datasets_repeat_cached_sample")) {
    return Caching::kFirstRecord;
  }
  return flags.boolean("datasets_use_caching") ? Caching::kAllRecords : Caching::kNone;
}

}  // namespace

std::optional<std::string> translate_data_name(FlagValues& flags) {
  if (!flags.is("data_name", "synthetic")) {
    return std::nullopt;
  }
  if (flags.has("data_dir")) {
    throw UsageError("--data_name=synthetic contradicts " + flags.argument("data_dir") +
                     ". Leave out one of them.");
  }
  flags.unset("data_name");
  return "--data_name=synthetic is read as leaving out --data_name and --data_dir: synthetic images of "
         "ImageNet's shape.";
}

std::vector<Warning> survey_data(const FlagValues& flags,
                                 const std::function<void(const std::string&)>& note) {
  DataSurvey& survey = last_survey() = {.data_dir = flags.text("data_dir")};
  std::vector<Warning> warnings;
  const Mode mode = chosen_mode(flags);
  if (reads_files(flags) && mode != Mode::kEvaluation) {
    survey.training = survey_split(flags, Split::kTraining, note);
  }
  if (reads_files(flags) && (mode == Mode::kEvaluation || mode == Mode::kTrainingAndEvaluation)) {
    survey.validation = survey_split(flags, Split::kValidation, note);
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

Dataset chosen_dataset(const FlagValues& flags) {
  Dataset dataset = standard_dataset(flags);
  const DataSurvey survey = survey_for(flags);
  if (survey.training.examples > 0) {
    dataset.training_examples = survey.training.examples;
  }
  if (survey.validation.examples > 0) {
    dataset.validation_examples = survey.validation.examples;
  }
  return dataset;
}

InputKind input_kind(const FlagValues& flags) {
  if (flags.has("load_batch")) {
    return InputKind::kReplayed;
  }
  return flags.has("data_dir") ? InputKind::kFiles : InputKind::kSynthetic;
}

InputConfig input_config(const FlagValues& flags) {
  const PipelineOptions pipeline{
      .dataset = &standard_dataset(flags),
      .recipe = chosen_recipe(flags),
      .caching = chosen_caching(flags),
      .threads = static_cast<int>(flags.integer("datasets_num_private_threads")),
      .cycle_length = static_cast<int>(flags.integer("datasets_parallel_interleave_cycle_length")),
      .batches_per_group = flags.integer("batch_group_size")};
  const InputKind kind = input_kind(flags);
  const DataSurvey survey = survey_for(flags);
  return {pipeline, kind, flags.text(kind == InputKind::kReplayed ? "load_batch" : "data_dir"),
          survey.training.files, survey.validation.files};
}

}  // namespace cnnbench
