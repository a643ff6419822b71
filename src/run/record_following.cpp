#include "run/record_following.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "input/data_files.h"
#include "input/layouts/listing.h"

namespace cnnbench::run {
namespace {

namespace fs = std::filesystem;

bool changes_weights(const RunConfig& config) {
  return config.setup.mode == measure::Mode::kTraining ||
         config.setup.mode == measure::Mode::kTrainingAndEvaluation;
}

// Only images have preprocessing and class names that a record follows.
bool reads_files(const RunConfig& config) {
  return config.input.kind == input::InputKind::kFiles && config.task->inputs(1).front().is_images;
}

bool is_torchvision(std::optional<input::Preprocessor> preprocessor) {
  return preprocessor == input::Preprocessor::kTorchvision;
}

// All other preprocessors prepare CIFAR-10's images alike for evaluation.
bool has_choice_of_recipe(const RunConfig& config) {
  return reads_files(config) &&
         (config.setup.dataset != "cifar10" || is_torchvision(config.input.recipe.preprocessor));
}

// As the flags take them.
std::vector<std::string> channel_words(const input::ChannelValues& values) {
  const bool all_equal = std::ranges::count(values, values[0]) == std::ssize(values);
  std::vector<std::string> words;
  for (const double value : std::span(values).first(all_equal ? 1 : values.size())) {
    words.push_back(formatted("{}", value));
  }
  return words;
}

std::string flag_value(const input::ChannelValues& values) { return join(channel_words(values), ","); }
std::string flag_value(double value) { return formatted("{}", value); }
std::string flag_value(input::ResizeMethod method) { return std::string(training::name_of(method)); }

// MLPerf's and the official models' share a scale.
bool scale_alike(input::Preprocessor one, input::Preprocessor other) {
  using enum input::Preprocessor;
  return (one == kDefault) == (other == kDefault) && (one == kTorchvision) == (other == kTorchvision);
}

// The data format decides only the order in which images are flattened for a dense layer.
bool depends_on_data_format(const RunConfig& config) {
  if (config.model.imported) {
    return false;  // its file fixes the order
  }
  const graph::Graph graph =
      training::build_step_graph(*config.task, {.batch_size = 1, .forward_only = true}).graph;
  return std::ranges::any_of(graph.nodes(), [&](const graph::Node& node) {
    if (!std::holds_alternative<graph::Flatten>(node.op)) {
      return false;
    }
    const Shape& images = graph.shape(node.inputs[0]);
    return images.channels() > 1 && images.elements() > images.channels();
  });
}

std::optional<graph::DataFormat> format_to_adopt(const RunConfig& asked,
                                                 const std::optional<training::WeightsRecord>& record) {
  const bool differs = record && record->data_format && record->data_format != asked.step.data_format;
  return differs && !asked.given.data_format && depends_on_data_format(asked) ? record->data_format
                                                                              : std::nullopt;
}

std::string preprocessor_flags(input::Preprocessor preprocessor) {
  if (preprocessor == input::Preprocessor::kOfficialModels || is_torchvision(preprocessor)) {
    return formatted("--input_preprocessor={}", training::name_of(preprocessor));
  }
  return preprocessor == input::Preprocessor::kMlPerf ? "--ml_perf"
                                                      : "--input_preprocessor=default --noml_perf";
}

// Two flags choose among them, and either may be given alone.
input::Preprocessor preprocessor_to_use(const RunConfig& asked, input::Preprocessor trained) {
  const input::Preprocessor own = asked.input.recipe.preprocessor;
  if (own == input::Preprocessor::kOfficialModels ||
      (asked.given.input_preprocessor && is_torchvision(own)) ||
      (asked.given.ml_perf && own == input::Preprocessor::kMlPerf)) {
    return own;
  }
  const bool ruled_out = trained == input::Preprocessor::kOfficialModels || is_torchvision(trained)
                             ? asked.given.input_preprocessor
                             : asked.given.ml_perf;
  // --ml_perf is off for torchvision's too, so --noml_perf rules out only MLPerf's.
  return ruled_out && !(is_torchvision(own) && trained == input::Preprocessor::kDefault) ? own : trained;
}

// Holds the chief's flags against its weights. The outcome is a record of only what the run has to adopt.
class RecordFollower {
 public:
  RecordFollower(const RunConfig& asked, const SavedWeights& saved, const report::Console& console)
      : asked_(asked), saved_(saved), console_(console) {}

  training::WeightsRecord follow() {
    if (saved_.record) {
      check_network(*saved_.record);
      follow_preprocessing(*saved_.record);
    }
    follow_data_format();
    if (reads_files(asked_)) {
      follow_classes(*asked_.input.files(own_split()));
    }
    return adopted_;
  }

 private:
  bool evaluates_only() const { return asked_.setup.mode == measure::Mode::kEvaluation; }
  input::Split own_split() const {
    return evaluates_only() ? input::Split::kValidation : input::Split::kTraining;
  }
  bool resumes() const { return saved_.source == SavedWeights::Source::kTrainDir && changes_weights(asked_); }

  std::string trained_with(const std::string& what) const {
    return formatted("'{}' was trained {}", saved_.path.string(), what);
  }

  void note_adoption(const std::string& flags) const {
    console_.note(trained_with("with " + flags) + ", so this run uses that too.");
  }

  // A new training may start from any weights that fit, and forward passes take as long with any.
  void contradict(const std::string& trained, const std::string& own, const std::string& remedy) const {
    const std::string fault = formatted("{}, but this run has {}", trained_with(trained), own);
    if (evaluates_only() || resumes()) {
      throw RunError(formatted("{}. {}{}.", fault, remedy, resumes() ? ", or give another --train_dir" : ""));
    }
    console_.note(fault + ", which the weights do not suit.");
  }

  void check_network(const training::WeightsRecord& record) const {
    if (record.network_digest == asked_.setup.network_digest) {
      return;
    }
    const std::string flags = formatted("--model={} --data_name={}", record.model, record.dataset);
    const bool same_name = record.model == asked_.model.name && record.dataset == asked_.setup.dataset;
    const char* remedy = asked_.model.imported
                             ? "Give the ONNX file and the --input_shape that it was trained with"
                             : "Put the model's layers back as they were";
    contradict(
        formatted("as the network of {}", flags),
        same_name ? "another network of that name" : formatted("another network, '{}'", asked_.model.name),
        same_name ? remedy : "Give those flags");
  }

  void follow_data_format() {
    const std::optional<graph::DataFormat> trained =
        saved_.record ? saved_.record->data_format : std::nullopt;
    const std::string own = formatted("--data_format={}", training::name_of(asked_.step.data_format));
    adopted_.data_format = format_to_adopt(asked_, saved_.record);
    if (adopted_.data_format) {
      note_adoption(formatted("--data_format={}", training::name_of(*trained)));
    } else if (trained && trained != asked_.step.data_format && depends_on_data_format(asked_)) {
      contradict(formatted("with --data_format={}", training::name_of(*trained)), own, "Leave that flag out");
    } else if (!saved_.record && !asked_.given.data_format && (saved_.checkpoint || evaluates_only()) &&
               depends_on_data_format(asked_)) {
      console_.note(
          formatted("'{}' does not record its data format, on which this network's results depend. "
                    "This run takes {}; give NHWC if it was trained so.",
                    saved_.path.string(), own));
    }
  }

  void follow_preprocessing(const training::WeightsRecord& record) {
    if (!record.preprocessor || !reads_files(asked_)) {
      return;
    }
    if (record.dataset != asked_.setup.dataset) {
      contradict(formatted("on images prepared for --data_name={}", record.dataset),
                 formatted("--data_name={}", asked_.setup.dataset), "Give the first");
      return;
    }
    follow_first_label(record.first_label);
    if (!has_choice_of_recipe(asked_) && !is_torchvision(record.preprocessor)) {
      return;
    }
    const input::Preprocessor used = follow_preprocessor(*record.preprocessor);
    const input::Recipe& own = asked_.input.recipe;
    if (used != input::Preprocessor::kOfficialModels) {
      adopted_.resize =
          follow_setting("resize_method", record.resize, own.resize, asked_.given.resize_method);
    }
    if (is_torchvision(used)) {
      adopted_.mean = follow_setting("image_mean", record.mean, own.mean, asked_.given.image_mean);
      adopted_.deviation =
          follow_setting("image_std", record.deviation, own.deviation, asked_.given.image_std);
      adopted_.crop_fraction = follow_setting("crop_fraction", record.crop_fraction, own.crop_fraction,
                                              asked_.given.crop_fraction);
    }
  }

  void follow_first_label(std::optional<int> trained) {
    const std::optional<int> own = asked_.input.labelling.first_label;
    if (asked_.input.needs_masks || trained == own) {
      return;
    }
    const int in_files = asked_.input.files(own_split())->is_cifar10 ? 0 : 1;
    if (trained.value_or(in_files) == own.value_or(in_files)) {
      return;
    }
    const std::string flag = formatted("--first_label={}", trained.value_or(in_files));
    if (asked_.given.first_label) {
      contradict("with " + flag, formatted("--first_label={}", *own), "Leave that flag out");
    } else {
      adopted_.first_label = trained.value_or(in_files);
      note_adoption(flag);
    }
  }

  input::Preprocessor follow_preprocessor(input::Preprocessor trained) {
    const input::Preprocessor used = preprocessor_to_use(asked_, trained);
    if (used != asked_.input.recipe.preprocessor) {
      adopted_.preprocessor = used;
      note_adoption(preprocessor_flags(used));
    } else if (!scale_alike(used, trained)) {
      contradict("with " + preprocessor_flags(trained),
                 preprocessor_flags(used) + ", and so pixels of another scale",
                 "Leave out --input_preprocessor and --ml_perf");
    } else if (used != trained) {
      note_experiment(preprocessor_flags(trained), preprocessor_flags(used));
    }
    return used;
  }

  // Returns the value to adopt.
  template <typename Value>
  std::optional<Value> follow_setting(std::string_view name, const std::optional<Value>& trained,
                                      const Value& own, bool given) const {
    const auto flag = [&](const Value& value) { return formatted("--{}={}", name, flag_value(value)); };
    if (!trained || *trained == own) {
      return std::nullopt;
    }
    if (given) {
      note_experiment(flag(*trained), flag(own));
      return std::nullopt;
    }
    note_adoption(flag(*trained));
    return trained;
  }

  void note_experiment(const std::string& trained, const std::string& own) const {
    console_.note(
        formatted("{}, and this run's {} may change its accuracy.", trained_with("with " + trained), own));
  }

  void follow_classes(const input::DataFiles& data) {
    check_cifar_numbering(data);
    if (!saved_.record || saved_.record->classes.empty()) {
      if (!data.classes.empty() && (!saved_.record || evaluates_only())) {
        infer_classes(data);
      }
      return;
    }
    const std::vector<std::string>& trained = saved_.record->classes;
    if (data.classes.empty() || data.classes == trained) {
      return;
    }
    try {
      input::with_classes(data, trained);
    } catch (const RunError& error) {
      if (resumes()) {
        throw RunError(
            formatted("{} To train '{}' on other classes, give it as --pretrain_dir, with a new --train_dir.",
                      error.what(), saved_.path.string()));
      }
      if (evaluates_only()) {
        throw;
      }
      console_.note(trained_with("on other classes, so this run numbers its own afresh."));
      return;
    }
    adopted_.classes = trained;
    console_.note(formatted("the classes in '{}' get the labels that they had when '{}' was trained.",
                            data.folder.string(), saved_.path.string()));
  }

  // CIFAR-10's own files count from 0 and name no classes. Named classes count from 1.
  void check_cifar_numbering(const input::DataFiles& data) const {
    const std::optional<training::WeightsRecord>& record = saved_.record;
    if (record ? record->first_label : asked_.input.labelling.first_label) {
      return;  // that makes both kinds count alike
    }
    const std::string folder = data.folder.string();
    if (data.is_cifar10 && record && !record->classes.empty()) {
      contradict("on named classes, whose labels count from 1",
                 formatted("CIFAR-10's own files in '{}', whose labels count from 0", folder),
                 "Give those images in folders that are named as in training");
    }
    if (asked_.setup.dataset != "cifar10" || std::ssize(data.classes) + 1 != asked_.step.classes) {
      return;
    }
    const std::string own = formatted("the named classes in '{}', whose labels count from 1", folder);
    if (record ? record->preprocessor && record->dataset == "cifar10" && record->classes.empty()
               : is_from_tensorflow()) {
      contradict("on CIFAR-10's own files, whose labels count from 0", own, "Give files of that kind");
    } else if (!record) {
      console_.note(
          formatted("'{}' does not record its classes, and this run has {}. They are wrong if it was "
                    "trained on CIFAR-10's own files, which count from 0.",
                    saved_.path.string(), own));
    }
  }

  // For weights that name no classes, the data has to decide the labels.
  void infer_classes(const input::DataFiles& data) {
    const bool is_imported = saved_.source == SavedWeights::Source::kModelFile;
    if (is_imported && std::ranges::count(data.classes, "") > 0) {
      return;  // with gaps, the folders' numbers can only be the model's own
    }
    const int64_t model_classes = asked_.step.classes - asked_.input.labelling.first_label.value_or(1);
    std::vector<std::string> as_text = data.classes;
    std::erase(as_text, "");
    std::ranges::sort(as_text);
    const bool reordered =
        as_text != data.classes && std::ranges::all_of(as_text, [](const std::string& name) {
          return input::whole_number(name).has_value();
        });
    const auto could_have_trained_here = [&] {
      return !evaluates_only() || input::has_training_split(asked_.input.path);
    };
    const std::string unnamed = formatted("'{}' does not record its classes", saved_.path.string());
    const std::string folder = data.folder.string();
    if (reordered && is_from_first_release() && could_have_trained_here()) {
      adopted_.classes = as_text;
      console_.note(formatted(
          "{}, so the numbered classes in '{}' are labelled in text order (1, 10, 2), as the "
          "cnnbench that saved it did. If it was trained in numeric order, pad their names with zeros.",
          unnamed, folder));
    } else if (reordered) {
      console_.note(
          formatted("{}, and the numbered classes in '{}' are labelled in numeric order. The labels are "
                    "wrong if it was trained in text order (1, 10, 2), as by PyTorch or cnnbench's first "
                    "release: put a letter before each name then.",
                    unnamed, folder));
    } else if (is_imported && std::ssize(data.classes) < model_classes &&
               !input::whole_number(data.classes.front())) {
      console_.warning(formatted(
          "the model has {} classes, but '{}' has only {}, which are taken for its first ones in the order "
          "of their "
          "names. The accuracy is wrong unless they are. Name each folder by its class's number, from 0.",
          model_classes, folder, data.classes.size()));
    } else if (!is_imported && data.layout == input::Layout::kClassFolders &&
               std::ssize(data.classes) < model_classes && !could_have_trained_here()) {
      console_.note(
          formatted("{}, so the {} folders in '{}' are labelled in the order of their names. The labels are "
                    "wrong if it was trained on more classes: add an empty folder for each of those.",
                    unnamed, data.classes.size(), folder));
    }
  }

  // TensorFlow saves its graph beside a checkpoint.
  bool is_from_tensorflow() const {
    std::error_code ignored;
    return saved_.checkpoint && !saved_.record && fs::exists(saved_.path.string() + ".meta", ignored);
  }

  // In a weights file, cnnbench sorts each tensor's keys, whereas the safetensors library starts with
  // "dtype".
  bool is_from_first_release() const {
    if (saved_.source == SavedWeights::Source::kModelFile) {
      return false;
    }
    if (saved_.record || saved_.checkpoint) {
      return !saved_.record && !is_from_tensorflow();
    }
    constexpr int64_t kFirstTensorBytes = 1024;
    const formats::InputFile file(saved_.path);
    return file.read_string(0, std::min(file.size(), kFirstTensorBytes)).find(R"(":{"data_offsets":)") !=
           std::string::npos;
  }

  const RunConfig& asked_;
  const SavedWeights& saved_;
  const report::Console& console_;
  training::WeightsRecord adopted_;
};

using SettingValue = decltype(measure::FlagSetting::value);

// In the result file.
void show_flag(std::string_view flag, SettingValue value, RunConfig& config) {
  if (const auto setting = std::ranges::find(config.watch.flags, flag, &measure::FlagSetting::name);
      setting != config.watch.flags.end()) {
    setting->value = std::move(value);
  }
}

// Its defaults depend on the model, and the wrong ones spoil an accuracy without any other sign. Returns a
// note.
std::string show_torchvision_recipe(RunConfig& config) {
  const input::Recipe& recipe = config.input.recipe;
  std::vector<std::string> flags;
  const auto show = [&](std::string_view flag, SettingValue value, const std::string& text) {
    show_flag(flag, std::move(value), config);
    flags.push_back(formatted("--{}={}", flag, text));
  };
  show_flag("input_preprocessor", std::string(training::name_of(recipe.preprocessor)), config);
  show("image_mean", channel_words(recipe.mean), flag_value(recipe.mean));
  show("image_std", channel_words(recipe.deviation), flag_value(recipe.deviation));
  show("resize_method", flag_value(recipe.resize), flag_value(recipe.resize));
  const bool evaluates = config.setup.mode == measure::Mode::kEvaluation ||
                         config.setup.mode == measure::Mode::kTrainingAndEvaluation;
  if (evaluates && !config.input.needs_masks && config.setup.dataset != "cifar10") {
    show("crop_fraction", recipe.crop_fraction, flag_value(recipe.crop_fraction));
  }
  if (const std::optional<int> first = config.input.labelling.first_label;
      first && !config.input.needs_masks) {
    flags.push_back(formatted("--first_label={}", *first));
  }
  return formatted(
      "images are prepared as in torchvision and timm, with {}. Pretrained weights need the values that they "
      "were made for.{}",
      join(flags, " "),
      config.input.needs_masks && config.step.classes > 1 ? " Pixels that are 255 in a mask are ignored."
                                                          : "");
}

void adopt(const training::WeightsRecord& adopted, RunConfig& config) {
  const auto show = [&](std::string_view flag, SettingValue value) {
    show_flag(flag, std::move(value), config);
  };
  if (adopted.data_format) {
    config.step.data_format = *adopted.data_format;
    config.setup.data_format = training::name_of(*adopted.data_format);
    show("data_format", config.setup.data_format);
    if (adopted.data_format == graph::DataFormat::kNhwc) {  // not every device has kernels for NCHW
      config.engine.layout = graph::DataFormat::kNhwc;
    }
  }
  if (adopted.preprocessor) {
    const bool official = adopted.preprocessor == input::Preprocessor::kOfficialModels;
    config.input.recipe.preprocessor = *adopted.preprocessor;
    show("input_preprocessor",
         std::string(training::name_of(official ? *adopted.preprocessor : input::Preprocessor::kDefault)));
    show("ml_perf", adopted.preprocessor == input::Preprocessor::kMlPerf);
    if (config.watch.mlperf) {
      config.watch.mlperf->uses_boxes = adopted.preprocessor != input::Preprocessor::kMlPerf;
      config.watch.mlperf->subtracts_means = adopted.preprocessor != input::Preprocessor::kDefault;
    }
  }
  config.input.class_names = adopted.classes;
  if (adopted.resize) {
    config.input.recipe.resize = *adopted.resize;
    show("resize_method", std::string(training::name_of(*adopted.resize)));
  }
  input::Recipe& recipe = config.input.recipe;
  recipe.mean = adopted.mean.value_or(recipe.mean);
  recipe.deviation = adopted.deviation.value_or(recipe.deviation);
  recipe.crop_fraction = adopted.crop_fraction.value_or(recipe.crop_fraction);
  if (adopted.first_label) {
    config.input.labelling = {.classes = config.step.classes, .first_label = adopted.first_label};
  }
  if (const std::optional<int> first = config.input.labelling.first_label;
      first && reads_files(config) && !config.input.needs_masks) {
    show("first_label", int64_t{*first});
  }
}

}  // namespace

measure::RunSetup announced_setup(const RunConfig& asked) {
  measure::RunSetup setup = asked.setup;
  if (const std::optional<graph::DataFormat> format =
          format_to_adopt(asked, peek_at_record(asked.watch.checkpoints, asked.initial_weights))) {
    setup.data_format = training::name_of(*format);
  }
  return setup;
}

RunConfig follow_record(const RunConfig& asked, const SavedWeights& saved, const Job& job,
                        const report::Console& console) {
  const training::WeightsRecord own = saved.source == SavedWeights::Source::kNone
                                          ? training::WeightsRecord()
                                          : RecordFollower(asked, saved, console).follow();
  RunConfig config = asked;
  adopt(training::parse_weights_record(job.gather(training::format_weights_record(own)).at(Job::kChief),
                                       "the chief's weights"),
        config);
  if (reads_files(config) && is_torchvision(config.input.recipe.preprocessor)) {
    if (const std::string note = show_torchvision_recipe(config); job.is_chief()) {
      console.note(note);
    }
  }
  return config;
}

bool sees_the_same(const RunConfig& first, const RunConfig& second) {
  return first.step.data_format == second.step.data_format && first.input.recipe == second.input.recipe &&
         first.input.labelling.first_label == second.input.labelling.first_label &&
         first.input.class_names == second.input.class_names;
}

std::optional<training::WeightsRecord> record_after_run(const RunConfig& config, const SavedWeights& saved) {
  if (!changes_weights(config) && saved.source != SavedWeights::Source::kNone) {
    return saved.record;
  }
  // Steps on synthetic or replayed images do not change how real ones have to be prepared and labelled.
  const bool learns_from_files = changes_weights(config) && reads_files(config);
  training::WeightsRecord record =
      learns_from_files ? training::WeightsRecord() : saved.record.value_or(training::WeightsRecord());
  record.model = config.model.name;
  record.network_digest = config.setup.network_digest;
  if (!record.preprocessor) {
    record.dataset = config.setup.dataset;
  }
  if (changes_weights(config)) {
    record.data_format = config.step.data_format;
  }
  if (learns_from_files) {
    const input::Recipe recipe = has_choice_of_recipe(config) ? config.input.recipe : input::Recipe();
    record.classes = input::class_names(config.input, input::Split::kTraining);
    record.preprocessor = recipe.preprocessor;
    record.resize =
        recipe.preprocessor == input::Preprocessor::kOfficialModels ? input::Recipe().resize : recipe.resize;
    record.first_label = config.input.labelling.first_label;
    if (is_torchvision(recipe.preprocessor)) {
      record.mean = recipe.mean;
      record.deviation = recipe.deviation;
      record.crop_fraction = recipe.crop_fraction;
    }
  }
  return record;
}

}  // namespace cnnbench::run
