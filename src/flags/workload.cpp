#include "flags/workload.h"

#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"
#include "flags/checkpoints.h"
#include "flags/input.h"
#include "flags/outputs.h"
#include "flags/training.h"
#include "formats/safetensors.h"
#include "models/file/model_file.h"
#include "models/model.h"
#include "models/onnx/onnx_model.h"

namespace cnnbench::flags {
namespace {

// Those of tf_cnn_benchmarks that a later version brings, so that asking for one is not called a typo.
constexpr std::string_view kLaterModels[] = {"ssd300", "ncf", "deepspeech2"};

// Where a model's own script trains in another way than the flags' defaults say.
struct ModelDefault {
  std::string_view model;
  const Flag* flag = nullptr;
  std::string_view value;
};

constexpr ModelDefault kModelDefaults[] = {{"small_resnet", &kOptimizer, "adam"},
                                           {"small_resnet", &kWeightDecay, "0"},
                                           {"small_resnet", &kMlPerf, "true"}};

bool has_models(std::string_view dataset) {
  return std::ranges::count(models::all_models(), dataset, &models::Model::dataset) > 0;
}

bool means_a_file(const std::string& name) {
  std::error_code ignored;
  return name.find('/') != std::string::npos || std::filesystem::is_regular_file(name, ignored);
}

using InputShape = std::array<int64_t, 3>;  // height, width, channels

// Without a third number, the channels are 0.
std::optional<InputShape> given_input_shape(const FlagValues& flags) {
  constexpr int64_t kLargestSize = 65'536;
  if (!flags.has(kInputShape)) {
    return std::nullopt;
  }
  std::string text = lower_case(flags[kInputShape]);
  std::ranges::replace(text, ',', 'x');
  const std::vector<std::string> sizes = split(text, 'x');
  InputShape shape{};
  bool is_sound = sizes.size() == 2 || sizes.size() == 3;
  for (size_t axis = 0; is_sound && axis < sizes.size(); ++axis) {
    shape[axis] = integer_from<int64_t>(trim(sizes[axis])).value_or(0);
    is_sound = shape[axis] >= 1 && shape[axis] <= kLargestSize;
  }
  const bool has_channels_first = is_sound && shape[0] <= 4 && shape[1] > 4 && shape[2] > 4;
  if (!is_sound || has_channels_first) {
    throw UsageError(formatted(
        "{}: give one image's height, width and optionally channels, in that order whatever the file's "
        "layout, each from 1 to {}. Examples are 224x224 and 480x640x3. The batch is --batch_size.",
        flags.argument(kInputShape), kLargestSize));
  }
  return shape;
}

std::optional<InputShape> shape_in_batch_file(const std::string& file) {
  const std::optional<Shape> images = formats::SafetensorsReader(file).shape("images");
  if (!images || images->rank() != 4 || images->elements() == 0) {
    throw RunError(
        formatted("'{}' needs a tensor 'images' of the shape [batch, height, width, channels].", file));
  }
  return InputShape{(*images)[1], (*images)[2], (*images)[3]};
}

// The last one is kept, since a command asks for its model several times.
const models::Model& read_onnx_once(const std::string& file, const models::OnnxSettings& settings) {
  std::error_code ignored;
  auto key =
      std::tuple(file, std::filesystem::last_write_time(file, ignored),
                 std::filesystem::file_size(file, ignored), settings.input_shape, settings.shape_if_open);
  static std::optional<std::pair<decltype(key), models::Model>> last;
  if (!last || last->first != key) {
    last.reset();
    last.emplace(std::move(key), models::read_onnx_model(file, settings));
  }
  return last->second;
}

models::Model model_from_onnx(const FlagValues& flags, const input::Dataset& dataset) {
  const std::string file = flags[kModel];
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    throw UsageError(flags.argument(kModel) + ": no such file. Check its path.");
  }
  models::OnnxSettings settings{.input_shape = given_input_shape(flags)};
  // A task that reads no input may lack the batch file, so its fault counts only if the model needs it.
  std::exception_ptr batch_fault;
  if (!settings.input_shape && flags.has(kLoadBatch)) {
    try {
      settings.shape_if_open = shape_in_batch_file(flags[kLoadBatch]);
    } catch (const RunError&) {
      batch_fault = std::current_exception();
    }
  }
  try {
    models::Model model = read_onnx_once(file, settings);
    model.name = file;
    model.dataset = dataset.name;
    return model;
  } catch (const UsageError&) {
    std::rethrow_exception(batch_fault ? batch_fault : std::current_exception());
  }
}

// A text has no control bytes but white space, unless it is UTF-16. A pipe is not opened, as it can be read
// only once.
void refuse_binary_model(const std::string& file) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored) ||
                               file.starts_with("/dev/") || file.starts_with("/proc/")) {
    return;
  }
  std::string start(64, ' ');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
      std::ranges::none_of(start, [](unsigned char c) { return c < '\t'; })) {
    return;
  }
  throw UsageError(
      formatted("cannot read the model file '{}': it is not UTF-8 text. If it is an ONNX file, end its name "
                "in .onnx. Export a "
                "model of PyTorch or Keras with torch.onnx.export or tf2onnx first. Weights alone go in "
                "--load_weights.",
                file));
}

models::Model model_from_file(const std::string& file, const input::Dataset& dataset) {
  refuse_binary_model(file);
  const bool is_cifar = dataset.name == "cifar10";
  return models::read_model_file(file, {.dataset = std::string(dataset.name),
                                        .classes = dataset.classes,
                                        .image_side = is_cifar ? 32 : 224,
                                        .side_is_fixed = is_cifar});
}

constexpr int64_t kDefaultWarmupSteps = 10;
constexpr int64_t kUnlimitedSteps = 1'000'000'000;  // the header needs a number

int64_t warmup_steps(const FlagValues& flags) {
  if (flags.has(kNumWarmupBatches)) {
    return flags[kNumWarmupBatches];
  }
  const int64_t threshold = flags[kAutotuneThreshold];
  return std::max(kDefaultWarmupSteps, 5 * threshold * threshold);
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const models::Model& model : models::all_models()) {
    if (std::ranges::count(names, model.name) == 0) {
      names.push_back(model.name);
    }
  }
  return names;
}

bool names_onnx_file(const FlagValues& flags) { return lower_case(flags[kModel]).ends_with(".onnx"); }

models::Model chosen_model(const FlagValues& flags) {
  const input::Dataset dataset = chosen_dataset(flags);
  const std::string name = flags[kModel];
  if (const models::Model* model = models::find_model(dataset.name, name)) {
    return *model;
  }
  const auto refusal = [&](const std::string& reason) {
    return UsageError(flags.argument(kModel) + ": " + reason + "'cnnbench models' lists the models.");
  };
  if (std::ranges::count(kLaterModels, name) > 0) {
    throw refusal("this version lacks that model; a later version brings it. ");
  }
  if (!has_models(dataset.name)) {
    throw refusal(
        formatted("this version lacks the models for {}; a later version brings them. Give "
                  "--data_name=imagenet or cifar10. ",
                  dataset.name));
  }
  if (const auto other = std::ranges::find(models::all_models(), name, &models::Model::name);
      other != models::all_models().end()) {
    throw refusal(formatted("that model is for --data_name={}, not {}. {}", other->dataset, dataset.name,
                            flags.has(kDataName) ? "" : "Give that flag. "));
  }
  if (names_onnx_file(flags)) {
    return model_from_onnx(flags, dataset);
  }
  if (means_a_file(name)) {
    return model_from_file(name, dataset);
  }
  std::vector<std::string> known = model_names();
  known.insert(known.end(), std::begin(kLaterModels), std::end(kLaterModels));
  // Of equally near names, suggest one that this data set has.
  std::ranges::stable_partition(
      known, [&](const std::string& each) { return models::find_model(dataset.name, each) != nullptr; });
  throw refusal("no such model or file. " + did_you_mean(name, known));
}

int64_t chosen_batch_size(const FlagValues& flags, const models::Model& model) {
  if (flags[kEval] && flags[kEvalBatchSize] > 0) {
    return flags[kEvalBatchSize];
  }
  return flags[kBatchSize] > 0 ? flags[kBatchSize] : model.default_batch_size;
}

void adopt_model_defaults(FlagValues& flags) {
  adopt_optimizer_defaults(flags);
  for (const auto& [model, flag, value] : kModelDefaults) {
    if (flags[kModel] == model && !flags.given(*flag) && flags.acts(*flag)) {
      flags.parse(*flag, value);
    }
  }
}

measure::Mode chosen_mode(const FlagValues& flags) {
  if (flags[kEval]) {
    return measure::Mode::kEvaluation;
  }
  if (flags[kForwardOnly]) {
    return measure::Mode::kForwardOnly;
  }
  return evaluation_schedules(flags).empty() ? measure::Mode::kTraining
                                             : measure::Mode::kTrainingAndEvaluation;
}

bool trains(const FlagValues& flags) { return !flags[kForwardOnly] && !flags[kEval]; }

int64_t GivenLength::steps(int64_t examples_per_epoch, int64_t global_batch_size) const {
  const auto examples = static_cast<int64_t>(epochs * static_cast<double>(examples_per_epoch));
  return epochs > 0 ? divide_up(std::max<int64_t>(examples, 1), global_batch_size) : batches;
}

GivenLength given_length(const FlagValues& flags, bool of_evaluation) {
  const bool own = of_evaluation && has_evaluation_length(flags);
  return {.batches = flags[own ? kNumEvalBatches : kNumBatches],
          .epochs = flags[own ? kNumEvalEpochs : kNumEpochs]};
}

bool has_open_length(const FlagValues& flags) {
  const GivenLength given = given_length(flags, false);
  const bool ends_otherwise = flags[kRunSeconds] > 0 || flags[kStopAtIntervalPercent] > 0 || flags[kBurnIn];
  return ends_otherwise && !flags[kEval] && given.batches == 0 && given.epochs == 0;
}

RunLength run_length(const FlagValues& flags, int64_t global_batch_size) {
  const bool evaluates = flags[kEval];
  const input::Dataset& dataset = chosen_dataset(flags);
  const int64_t examples = evaluates ? dataset.validation_examples : dataset.training_examples;

  int64_t steps = given_length(flags, evaluates).steps(examples, global_batch_size);
  if (has_open_length(flags)) {
    steps = kUnlimitedSteps;
  } else if (steps == 0) {
    const bool one_pass = evaluates && input_kind(flags) == input::InputKind::kFiles;
    steps = one_pass ? divide_up(examples, global_batch_size) : kDefaultTimedSteps;
  }
  const int64_t wanted_warmup = evaluates ? 0 : warmup_steps(flags);
  const int64_t warmup = round_up(wanted_warmup, std::max<int64_t>(flags[kBatchGroupSize], 1));
  return {.warmup_steps = warmup,
          .warmup_was_rounded = warmup != wanted_warmup,
          .timed_steps = steps,
          .epochs = static_cast<double>(steps) * static_cast<double>(global_batch_size) /
                    static_cast<double>(examples)};
}

}  // namespace cnnbench::flags
