#include "flags/input.h"

#include <algorithm>
#include <cmath>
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
  const bool has_imported_weights =
      names_onnx_file(flags) && !flags.has(kTrainDir) && !flags.has(kLoadWeights);
  SurveyedSplit surveyed;
  try {
    surveyed.files = std::make_shared<const input::DataFiles>(
        flags[kEval] ? input::find_evaluation_files(flags[kDataDir], has_imported_weights)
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

// A model file has neither of the properties that are asked of this, and may be a pipe that can be read only
// once.
models::Model model_unless_in_text(const FlagValues& flags) {
  const bool is_built_in = models::find_model(standard_dataset(flags).name, flags[kModel]) != nullptr;
  return is_built_in || names_onnx_file(flags) ? chosen_model(flags) : models::Model();
}

input::Preprocessor chosen_preprocessor(const FlagValues& flags) {
  if (flags[kInputPreprocessor] != InputRecipe::kDefault) {
    return flags[kInputPreprocessor] == InputRecipe::kTorchvision ? input::Preprocessor::kTorchvision
                                                                  : input::Preprocessor::kOfficialModels;
  }
  if (flags[kMlPerf]) {
    return input::Preprocessor::kMlPerf;
  }
  return !flags.given(kInputPreprocessor) && model_unless_in_text(flags).follows_torchvision
             ? input::Preprocessor::kTorchvision
             : input::Preprocessor::kDefault;
}

// For grey, `usual` is averaged, as in timm.
input::ChannelValues channel_values(const FlagValues& flags, const RealListFlag& flag, int64_t channels,
                                    const input::ChannelValues& usual) {
  std::vector<double> values = flags[flag];
  if (values.empty()) {
    values = channels == 1 ? std::vector{std::round((usual[0] + usual[1] + usual[2]) / 3 * 1000) / 1000}
                           : std::vector(usual.begin(), usual.end());
  }
  if (values.size() != 1 && (values.size() != 3 || channels == 1)) {
    throw UsageError(formatted(
        "{}: give one number{}.", flags.argument(flag),
        channels == 1 ? ", since the model takes grey images" : ", or three for red, green and blue"));
  }
  values.resize(3, values.front());
  return {values[0], values[1], values[2]};
}

input::Recipe chosen_recipe(const FlagValues& flags, const models::Model& model) {
  input::Recipe recipe{
      .preprocessor = chosen_preprocessor(flags),
      .resize = flags[kResizeMethod],
      .distortions = flags[kDistortions],
      .colour_space = flags[kDistortColorInYiq] ? input::ColourSpace::kYiq : input::ColourSpace::kHsv};
  if (recipe.preprocessor == input::Preprocessor::kTorchvision && !flags.given(kResizeMethod)) {
    recipe.resize = input::ResizeMethod::kBicubic;
  }
  recipe.mean = channel_values(flags, kImageMean, model.image_channels, recipe.mean);
  recipe.deviation = channel_values(flags, kImageStd, model.image_channels, recipe.deviation);
  recipe.crop_fraction = flags.real_if_set(kCropFraction).value_or(recipe.crop_fraction);
  return recipe;
}

input::Labelling chosen_labelling(const FlagValues& flags, const models::Model& model) {
  const int64_t classes = model.classes > 0 ? model.classes : standard_dataset(flags).classes;
  if (flags.has(kFirstLabel)) {
    return {.classes = classes, .first_label = static_cast<int>(flags[kFirstLabel])};
  }
  // TensorFlow's networks for ImageNet keep label 0 for a background class.
  const bool has_background = classes == input::datasets().front().classes;
  if (!has_background &&
      (model.follows_torchvision || chosen_preprocessor(flags) == input::Preprocessor::kTorchvision)) {
    return {.classes = classes, .first_label = 0};
  }
  return {.classes = model.imported ? classes : 0};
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
  return reads_imagenet(flags) && flags[kInputPreprocessor] == InputRecipe::kDefault &&
         !has_torchvision_recipe(flags);
}

bool has_torchvision_recipe(const FlagValues& flags) {
  return kWithData.holds(flags) && chosen_preprocessor(flags) == input::Preprocessor::kTorchvision;
}

bool has_choice_of_preprocessor(const FlagValues& flags) {
  return reads_imagenet(flags) || has_torchvision_recipe(flags);
}

bool labels_images(const FlagValues& flags) {
  return kWithData.holds(flags) && !model_unless_in_text(flags).labels_pixels;
}

bool crops_centre(const FlagValues& flags) {
  return has_torchvision_recipe(flags) && reads_imagenet(flags) && labels_images(flags) &&
         (flags[kEval] || !evaluation_schedules(flags).empty());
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

input::InputConfig input_config(const FlagValues& flags, const models::Model& model) {
  const input::PipelineOptions pipeline{
      .dataset = &standard_dataset(flags),
      .recipe = chosen_recipe(flags, model),
      .caching = chosen_caching(flags),
      .threads = static_cast<int>(flags[kDatasetsNumPrivateThreads]),
      .cycle_length = static_cast<int>(flags[kDatasetsParallelInterleaveCycleLength]),
      .batches_per_group = flags[kBatchGroupSize],
      .labelling = chosen_labelling(flags, model)};
  const input::InputKind kind = input_kind(flags);
  const DataSurvey survey = survey_for(flags);
  return {pipeline,
          kind,
          flags[kind == input::InputKind::kReplayed ? kLoadBatch : kDataDir],
          survey.training.files,
          survey.validation.files,
          model.labels_pixels};
}

}  // namespace cnnbench::flags
