#include "models/registry.h"

#include <utility>
#include <vector>

#include "models/families.h"

namespace cnnbench {

std::span<const Model> all_models() {
  static const std::vector<Model> kModels = [] {
    std::vector<Model> models;
    for (const auto family : {trivial_models, classic_models, googlenet_models, inception_models,
                              resnet_models, official_resnet_models, cifar_resnet_models, densenet_models,
                              mobilenet_models, nasnet_models, script_models}) {
      for (Model& model : family()) {
        models.push_back(std::move(model));
      }
    }
    return models;
  }();
  return kModels;
}

const Model* find_model(std::string_view dataset, std::string_view name) {
  for (const Model& model : all_models()) {
    if (model.dataset == dataset && model.name == name) {
      return &model;
    }
  }
  return nullptr;
}

}  // namespace cnnbench
