#include "cli/model_flags.h"

#include <algorithm>
#include <string_view>

#include "base/text.h"
#include "cli/input_flags.h"
#include "cli/suggestion.h"
#include "models/registry.h"

namespace cnnbench {
namespace {

// Models of tf_cnn_benchmarks that the registry lacks, so that asking for one is not called a typo.
struct MissingModels {
  std::string_view dataset;
  std::string_view names;
};

constexpr MissingModels kMissingModels[] = {
    {"imagenet",
     "alexnet googlenet inception3 inception4 lenet mobilenet nasnet nasnetlarge ncf overfeat vgg11 vgg16 "
     "vgg19 official_resnet18 official_resnet34 official_resnet50 official_resnet101 official_resnet152 "
     "official_resnet200 official_resnet18_v2 official_resnet34_v2 official_resnet50_v2 "
     "official_resnet101_v2 official_resnet152_v2 official_resnet200_v2"},
    {"cifar10",
     "alexnet densenet40_k12 densenet100_k12 densenet100_k24 nasnet resnet20 resnet32 resnet44 resnet56 "
     "resnet110 resnet20_v2 resnet32_v2 resnet44_v2 resnet56_v2 resnet110_v2 trivial"},
    {"coco", "ssd300 trivial"},
    {"librispeech", "deepspeech2"},
};

std::vector<std::string> available_names(std::string_view dataset) {
  std::vector<std::string> names;
  for (const Model& model : all_models()) {
    if (model.dataset == dataset) {
      names.push_back(model.name);
    }
  }
  return names;
}

std::vector<std::string> known_names(std::string_view dataset) {
  std::vector<std::string> names = available_names(dataset);
  for (const MissingModels& missing : kMissingModels) {
    if (missing.dataset == dataset) {
      const std::vector<std::string> more = split(missing.names, ' ');
      names.insert(names.end(), more.begin(), more.end());
    }
  }
  return names;
}

std::string explain_absence(const std::string& name, const std::string& dataset) {
  const std::vector<std::string> known = known_names(dataset);
  if (std::ranges::count(known, name) > 0) {
    return "this version lacks that model for " + dataset + ". ";
  }
  for (const Dataset& other : datasets()) {
    if (std::ranges::count(known_names(other.name), name) > 0) {
      const bool available = find_model(other.name, name) != nullptr;
      return "that model is for --data_name=" + std::string(other.name) + ", not " + dataset +
             (available ? ". " : ", and this version lacks it. ");
    }
  }
  return "no such model. " + did_you_mean(name, known);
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

const Model& chosen_model(const FlagValues& flags) {
  const std::string dataset(chosen_dataset(flags).name);
  const std::string name = flags.text("model");
  if (const Model* model = find_model(dataset, name)) {
    return *model;
  }
  const std::vector<std::string> available = available_names(dataset);
  throw UsageError(flags.argument("model") + ": " + explain_absence(name, dataset) +
                   (available.empty()
                        ? "With --data_name=imagenet, choose from " + join(available_names("imagenet"), ", ")
                        : "Choose from " + join(available, ", ")) +
                   ".");
}

}  // namespace cnnbench
