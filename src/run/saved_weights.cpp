#include "run/saved_weights.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "training/checkpoint.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;
using WeightsSource = SavedWeights::Source;

std::optional<BundleReader> open_newest_checkpoint(const fs::path& folder) {
  const auto newest = [&] { return folder.empty() ? std::nullopt : find_checkpoint(folder); };
  try {
    return std::optional<BundleReader>(newest());
  } catch (const RunError&) {
    // A trainer may have replaced it between our reading the list and opening the files.
    return std::optional<BundleReader>(newest());
  }
}

std::optional<BundleReader> open_pretrained(const fs::path& folder) {
  std::optional<BundleReader> checkpoint = open_newest_checkpoint(folder);
  if (!checkpoint && !folder.empty()) {
    throw RunError(
        formatted("--pretrain_dir='{}' holds no checkpoint to start from. Give a folder with a file named "
                  "'checkpoint', or one checkpoint's prefix. The folder for new checkpoints is --train_dir.",
                  folder.string()));
  }
  return checkpoint;
}

bool changes_weights(const RunConfig& config) {
  return config.setup.mode == Mode::kTraining || config.setup.mode == Mode::kTrainingAndEvaluation;
}

bool reads_files(const RunConfig& config) { return config.input.kind == InputKind::kFiles; }

// CIFAR-10 has one way to prepare its images for evaluation.
bool has_choice_of_recipe(const RunConfig& config) {
  return reads_files(config) && config.setup.dataset != "cifar10";
}

// The data format decides only the order in which images are flattened for a dense layer.
bool depends_on_data_format(const RunConfig& config) {
  const Graph graph =
      build_step_graph(config.model, {.batch_size = 1, .classes = config.step.classes, .forward_only = true})
          .graph;
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    if (!std::holds_alternative<Flatten>(node.op)) {
      return false;
    }
    const Shape& images = graph.shape(node.inputs[0]);
    return images.channels() > 1 && images.elements() > images.channels();
  });
}

std::optional<DataFormat> format_to_adopt(const RunConfig& asked,
                                          const std::optional<WeightsRecord>& record) {
  const bool differs = record && record->data_format && record->data_format != asked.step.data_format;
  return differs && !asked.given.data_format && depends_on_data_format(asked) ? record->data_format
                                                                              : std::nullopt;
}

std::string preprocessor_flags(Preprocessor preprocessor) {
  if (preprocessor == Preprocessor::kOfficialModels) {
    return formatted("--input_preprocessor={}", name_of(preprocessor));
  }
  return preprocessor == Preprocessor::kMlPerf ? "--ml_perf" : "--input_preprocessor=default --noml_perf";
}

// Two flags choose among the three, and either may be given alone.
Preprocessor preprocessor_to_use(const RunConfig& asked, Preprocessor trained) {
  const Preprocessor own = asked.input.recipe.preprocessor;
  if (own == Preprocessor::kOfficialModels || (asked.given.ml_perf && own == Preprocessor::kMlPerf)) {
    return own;
  }
  const bool ruled_out =
      trained == Preprocessor::kOfficialModels ? asked.given.input_preprocessor : asked.given.ml_perf;
  return ruled_out ? own : trained;
}

// Holds the chief's flags against its weights. The outcome is a record of only what the run has to adopt.
class RecordFollower {
 public:
  RecordFollower(const RunConfig& asked, const SavedWeights& saved, const Console& console)
      : asked_(asked), saved_(saved), console_(console) {}

  WeightsRecord follow() {
    if (saved_.record) {
      check_network(*saved_.record);
      follow_preprocessing(*saved_.record);
    }
    follow_data_format();
    return adopted_;
  }

 private:
  bool evaluates_only() const { return asked_.setup.mode == Mode::kEvaluation; }
  bool resumes() const { return saved_.source == WeightsSource::kTrainDir && changes_weights(asked_); }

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

  void check_network(const WeightsRecord& record) const {
    if (record.network_digest == asked_.setup.network_digest) {
      return;
    }
    const std::string flags = formatted("--model={} --data_name={}", record.model, record.dataset);
    const bool same_name = record.model == asked_.model.name && record.dataset == asked_.setup.dataset;
    contradict(
        formatted("as the network of {}", flags),
        same_name ? "another network of that name" : formatted("another network, '{}'", asked_.model.name),
        same_name ? "Put the model's layers back as they were" : "Give those flags");
  }

  void follow_data_format() {
    const std::optional<DataFormat> trained = saved_.record ? saved_.record->data_format : std::nullopt;
    const std::string own = formatted("--data_format={}", name_of(asked_.step.data_format));
    adopted_.data_format = format_to_adopt(asked_, saved_.record);
    if (adopted_.data_format) {
      note_adoption(formatted("--data_format={}", name_of(*trained)));
    } else if (trained && trained != asked_.step.data_format && depends_on_data_format(asked_)) {
      contradict(formatted("with --data_format={}", name_of(*trained)), own, "Leave that flag out");
    } else if (!saved_.record && !asked_.given.data_format && (saved_.checkpoint || evaluates_only()) &&
               depends_on_data_format(asked_)) {
      console_.note(
          formatted("'{}' does not record its data format, on which this network's results depend. "
                    "This run takes {}; give NHWC if it was trained so.",
                    saved_.path.string(), own));
    }
  }

  void follow_preprocessing(const WeightsRecord& record) {
    if (!record.preprocessor || !reads_files(asked_)) {
      return;
    }
    if (record.dataset != asked_.setup.dataset) {
      contradict(formatted("on images prepared for --data_name={}", record.dataset),
                 formatted("--data_name={}", asked_.setup.dataset), "Give the first");
    } else if (has_choice_of_recipe(asked_) &&
               follow_preprocessor(*record.preprocessor) != Preprocessor::kOfficialModels && record.resize) {
      follow_resize(*record.resize);
    }
  }

  Preprocessor follow_preprocessor(Preprocessor trained) {
    const Preprocessor used = preprocessor_to_use(asked_, trained);
    if (used != asked_.input.recipe.preprocessor) {
      adopted_.preprocessor = used;
      note_adoption(preprocessor_flags(used));
    } else if ((used == Preprocessor::kDefault) != (trained == Preprocessor::kDefault)) {
      contradict("with " + preprocessor_flags(trained),
                 preprocessor_flags(used) + ", and so pixels of another scale",
                 "Leave out --input_preprocessor and --ml_perf");
    } else if (used != trained) {
      note_experiment(preprocessor_flags(trained), preprocessor_flags(used));
    }
    return used;
  }

  void follow_resize(ResizeMethod trained) {
    const auto flag = [](ResizeMethod method) { return formatted("--resize_method={}", name_of(method)); };
    if (trained == asked_.input.recipe.resize) {
      return;
    }
    if (asked_.given.resize_method) {
      note_experiment(flag(trained), flag(asked_.input.recipe.resize));
    } else {
      adopted_.resize = trained;
      note_adoption(flag(trained));
    }
  }

  void note_experiment(const std::string& trained, const std::string& own) const {
    console_.note(
        formatted("{}, and this run's {} may change its accuracy.", trained_with("with " + trained), own));
  }

  const RunConfig& asked_;
  const SavedWeights& saved_;
  const Console& console_;
  WeightsRecord adopted_;
};

void adopt(const WeightsRecord& adopted, RunConfig& config) {
  const auto show = [&](std::string_view flag, decltype(FlagSetting::value) value) {
    if (const auto setting = std::ranges::find(config.watch.flags, flag, &FlagSetting::name);
        setting != config.watch.flags.end()) {
      setting->value = std::move(value);
    }
  };
  if (adopted.data_format) {
    config.step.data_format = *adopted.data_format;
    config.setup.data_format = name_of(*adopted.data_format);
    show("data_format", config.setup.data_format);
    if (adopted.data_format == DataFormat::kNhwc) {  // not every device has kernels for NCHW
      config.engine.tensorflow.layout = DataFormat::kNhwc;
    }
  }
  if (adopted.preprocessor) {
    const bool official = adopted.preprocessor == Preprocessor::kOfficialModels;
    config.input.recipe.preprocessor = *adopted.preprocessor;
    show("input_preprocessor",
         std::string(name_of(official ? *adopted.preprocessor : Preprocessor::kDefault)));
    show("ml_perf", adopted.preprocessor == Preprocessor::kMlPerf);
    if (config.watch.mlperf) {
      config.watch.mlperf->uses_boxes = adopted.preprocessor != Preprocessor::kMlPerf;
      config.watch.mlperf->subtracts_means = adopted.preprocessor != Preprocessor::kDefault;
    }
  }
  if (adopted.resize) {
    config.input.recipe.resize = *adopted.resize;
    show("resize_method", std::string(name_of(*adopted.resize)));
  }
}

}  // namespace

SavedWeights open_saved_weights(const CheckpointConfig& folders, const fs::path& weights_file) {
  SavedWeights saved{.source = WeightsSource::kTrainDir,
                     .checkpoint = open_newest_checkpoint(folders.train_dir)};
  if (!saved.checkpoint) {
    saved = {.source = WeightsSource::kPretrainDir, .checkpoint = open_pretrained(folders.pretrain_dir)};
  }
  if (saved.checkpoint) {
    saved.path = saved.checkpoint->prefix();
    saved.record = checkpoint_record(*saved.checkpoint);
    return saved;
  }
  if (weights_file.empty()) {
    return {};
  }
  return {.source = WeightsSource::kWeightsFile,
          .path = weights_file,
          .record = weights_file_record(weights_file)};
}

std::optional<WeightsRecord> peek_at_record(const CheckpointConfig& folders, const fs::path& weights_file) {
  try {
    return open_saved_weights(folders, weights_file).record;
  } catch (const RunError&) {
    return std::nullopt;
  }
}

RunSetup announced_setup(const RunConfig& asked) {
  RunSetup setup = asked.setup;
  if (const std::optional<DataFormat> format =
          format_to_adopt(asked, peek_at_record(asked.watch.checkpoints, asked.initial_weights))) {
    setup.data_format = name_of(*format);
  }
  return setup;
}

RunConfig follow_record(const RunConfig& asked, const SavedWeights& saved, const Job& job,
                        const Console& console) {
  const WeightsRecord own =
      saved.source == WeightsSource::kNone ? WeightsRecord() : RecordFollower(asked, saved, console).follow();
  RunConfig config = asked;
  adopt(parse_weights_record(job.gather(format_weights_record(own)).at(Job::kChief), "the chief's weights"),
        config);
  return config;
}

bool sees_the_same(const RunConfig& first, const RunConfig& second) {
  return first.step.data_format == second.step.data_format &&
         first.input.recipe.preprocessor == second.input.recipe.preprocessor &&
         first.input.recipe.resize == second.input.recipe.resize;
}

std::optional<WeightsRecord> record_after_run(const RunConfig& config, const SavedWeights& saved) {
  if (!changes_weights(config) && saved.source != WeightsSource::kNone) {
    return saved.record;
  }
  // Steps on synthetic or replayed images leave it as it was how real ones have to be prepared.
  const bool learns_from_files = changes_weights(config) && reads_files(config);
  WeightsRecord record = learns_from_files ? WeightsRecord() : saved.record.value_or(WeightsRecord());
  record.model = config.model.name;
  record.network_digest = config.setup.network_digest;
  if (!record.preprocessor) {
    record.dataset = config.setup.dataset;
  }
  if (changes_weights(config)) {
    record.data_format = config.step.data_format;
  }
  if (learns_from_files) {
    const Recipe recipe = has_choice_of_recipe(config) ? config.input.recipe : Recipe();
    record.preprocessor = recipe.preprocessor;
    record.resize = recipe.preprocessor == Preprocessor::kOfficialModels ? Recipe().resize : recipe.resize;
  }
  return record;
}

}  // namespace cnnbench
