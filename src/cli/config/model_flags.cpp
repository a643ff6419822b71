#include "cli/config/model_flags.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "base/format.h"
#include "base/suggestion.h"
#include "cli/config/input_flags.h"
#include "models/file/model_file.h"
#include "models/registry.h"

namespace cnnbench {
namespace {

// Those of tf_cnn_benchmarks that a later version brings, so that asking for one is not called a typo.
constexpr std::string_view kLaterModels[] = {"ssd300", "ncf", "deepspeech2"};

// Where a model's own script trains in another way than the flags' defaults say.
struct ModelDefault {
  std::string_view model;
  std::string_view flag;
  std::string_view value;
};

constexpr ModelDefault kModelDefaults[] = {{"small_resnet", "optimizer", "adam"},
                                           {"small_resnet", "weight_decay", "0"},
                                           {"small_resnet", "ml_perf", "true"}};

bool has_models(std::string_view dataset) {
  return std::ranges::count(all_models(), dataset, &Model::dataset) > 0;
}

bool means_a_file(const std::string& name) {
  std::error_code ignored;
  return name.find('/') != std::string::npos || std::filesystem::is_regular_file(name, ignored);
}

Model model_from_file(const std::string& file, const Dataset& dataset) {
  const bool is_cifar = dataset.name == "cifar10";
  return read_model_file(file, {.dataset = std::string(dataset.name),
                                .classes = dataset.classes,
                                .image_side = is_cifar ? 32 : 224,
                                .side_is_fixed = is_cifar});
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const Model& model : all_models()) {
    if (std::ranges::count(names, model.name) == 0) {
      names.push_back(model.name);
    }
  }
  return names;
}

Model chosen_model(const FlagValues& flags) {
  const Dataset dataset = chosen_dataset(flags);
  const std::string name = flags.text("model");
  if (const Model* model = find_model(dataset.name, name)) {
    return *model;
  }
  const auto refusal = [&](const std::string& reason) {
    return UsageError(flags.argument("model") + ": " + reason + "'cnnbench models' lists the models.");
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
  if (const auto other = std::ranges::find(all_models(), name, &Model::name); other != all_models().end()) {
    throw refusal(formatted("that model is for --data_name={}, not {}. {}", other->dataset, dataset.name,
                            flags.has("data_name") ? "" : "Give that flag. "));
  }
  if (means_a_file(name)) {
    return model_from_file(name, dataset);
  }
  std::vector<std::string> known = model_names();
  known.insert(known.end(), std::begin(kLaterModels), std::end(kLaterModels));
  // Of equally near names, suggest one that this data set has.
  std::ranges::stable_partition(
      known, [&](const std::string& each) { return find_model(dataset.name, each) != nullptr; });
  throw refusal("no such model or file. " + did_you_mean(name, known));
}

int64_t chosen_batch_size(const FlagValues& flags, const Model& model) {
  if (flags.boolean("eval") && flags.integer("eval_batch_size") > 0) {
    return flags.integer("eval_batch_size");
  }
  return flags.integer("batch_size") > 0 ? flags.integer("batch_size") : model.default_batch_size;
}

void adopt_model_defaults(FlagValues& flags) {
  for (const auto& [model, name, value] : kModelDefaults) {
    const Flag& flag = *find_flag(name);
    if (flags.is("model", model) && !flags.given(name) && flags.acts(flag)) {
      flags.set(flag, value);
    }
  }
}

}  // namespace cnnbench
