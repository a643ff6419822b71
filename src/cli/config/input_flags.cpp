#include "cli/config/input_flags.h"

#include <map>
#include <string>

#include "input/data_files.h"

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

const Dataset& chosen_dataset(const FlagValues& flags) {
  const Dataset* dataset = find_dataset(flags.text("data_name"));
  if (dataset == nullptr && input_kind(flags) == InputKind::kFiles && !flags.boolean("dry_run")) {
    dataset = dataset_in(flags.text("data_dir"));
  }
  if (dataset == nullptr) {
    dataset = find_dataset_named_in(flags.text("data_dir"));
  }
  return dataset != nullptr ? *dataset : datasets().front();
}

InputKind input_kind(const FlagValues& flags) {
  if (flags.has("load_batch")) {
    return InputKind::kReplayed;
  }
  return flags.has("data_dir") ? InputKind::kFiles : InputKind::kSynthetic;
}

InputConfig input_config(const FlagValues& flags) {
  const PipelineOptions pipeline{
      .dataset = &chosen_dataset(flags),
      .recipe = chosen_recipe(flags),
      .caching = chosen_caching(flags),
      .threads = static_cast<int>(flags.integer("datasets_num_private_threads")),
      .cycle_length = static_cast<int>(flags.integer("datasets_parallel_interleave_cycle_length")),
      .batches_per_group = flags.integer("batch_group_size")};
  const InputKind kind = input_kind(flags);
  return {pipeline, kind, flags.text(kind == InputKind::kReplayed ? "load_batch" : "data_dir")};
}

}  // namespace cnnbench
