#include "models/model.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "models/families.h"

namespace cnnbench::models {

RateRule fixed_rate(double rate) {
  return [rate](const RateContext& /*context*/) { return constant_rate(rate); };
}

RateRule rate_by_whole_epochs(double initial_rate, std::vector<EpochRate> later) {
  return [initial_rate, later = std::move(later)](const RateContext& context) {
    const int64_t steps_per_epoch = std::max<int64_t>(context.training_examples / context.global_batch, 1);
    std::vector<RateChange> changes;
    changes.reserve(later.size());
    for (const auto [epochs, rate] : later) {
      changes.push_back({.first_step = epochs * steps_per_epoch + 1, .rate = rate});
    }
    return piecewise_rate(initial_rate, std::move(changes));
  };
}

int64_t steps_in_epochs(int epochs, const RateContext& context) {
  return static_cast<int64_t>(static_cast<double>(context.training_examples) /
                              static_cast<double>(context.global_batch) * epochs);
}

RateSchedule resnet_staircase(double initial_rate, const RateContext& context) {
  std::vector<RateChange> changes;
  double rate = initial_rate;
  for (const int epochs : {30, 60, 80, 90}) {
    rate /= 10;
    changes.push_back({.first_step = steps_in_epochs(epochs, context) + 1, .rate = rate});
  }
  return piecewise_rate(initial_rate, std::move(changes));
}

std::span<const Model> all_models() {
  static const std::vector<Model> kModels = [] {
    std::vector<Model> models;
    for (const auto family :
         {classic_models, googlenet_models, inception_models, resnet_models, official_resnet_models,
          cifar_resnet_models, densenet_models, mobilenet_models, nasnet_models, script_models,
          resnext_models, efficientnet_models, convnext_models, vision_transformer_models, unet_models}) {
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

}  // namespace cnnbench::models
