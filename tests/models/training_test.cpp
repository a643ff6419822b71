#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "models/model.h"
#include "models/networks.h"

namespace cnnbench::models {
namespace {

// With every layer, on images that are about as small as those allow.
Model shrunk(const std::string& name) {
  Model model = model_named(name);
  model.image_side = model.image_side <= 32 ? 12 : 40;
  constexpr std::pair<const char*, int64_t> kOtherSides[] = {
      {"_k24", 8},         {"vgg", 32},       {"unet", 32},    {"vit_", 32},
      {"densenet121", 64}, {"inception", 75}, {"alexnet", 67}, {"overfeat", 99}};
  for (const auto& [part, side] : kOtherSides) {
    if (name.find(part) != std::string::npos) {
      model.image_side = std::min(side, model_named(name).image_side);
    }
  }
  return model;
}

std::vector<std::string> all_names() {
  std::vector<std::string> names(all_models().size());
  std::ranges::transform(all_models(), names.begin(), full_name);
  return names;
}

std::string test_name(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '.'; }, '_');
  return name;
}

class EveryModel : public testing::TestWithParam<std::string> {};

TEST_P(EveryModel, TrainsForTwoSteps) {
  // Without weight decay only a gradient can move the first layer, and the clip keeps the wildest nets
  // finite.
  const Trained trained =
      train(shrunk(GetParam()), {.batch_size = 3, .optimizer = {.clip = 1e-4F}}, &engines::kCpuEngine, 2, 1);
  ASSERT_TRUE(std::isfinite(trained.losses[0]) && std::isfinite(trained.losses[1]));
  EXPECT_NE(trained.losses[1], trained.losses[0]);
  EXPECT_GT(std::ranges::count_if(trained.first_change, [](float change) { return std::abs(change) > 0; }),
            std::ssize(trained.first_change) / 4);
}

INSTANTIATE_TEST_SUITE_P(Models, EveryModel, testing::ValuesIn(all_names()), test_name);

class EachKindOfModel : public testing::TestWithParam<std::string> {};

TEST_P(EachKindOfModel, AgreesWithTheReferenceEngine) {
  const Model model = shrunk(GetParam());
  const training::StepConfig config{.batch_size = 2};
  const Trained expected = train(model, config, &engines::kReferenceEngine, 1, 1);
  const Trained actual = train(model, config, &engines::kCpuEngine, 1, 1);
  EXPECT_LT(relative_error(actual.logits, expected.logits), 2e-3);
  // Rounding flips a few ReLUs, each of which moves the gradient: by a tenth in all, in the deepest nets.
  EXPECT_LT(relative_error(actual.first_change, expected.first_change), 0.3);
}

INSTANTIATE_TEST_SUITE_P(Models, EachKindOfModel,
                         testing::Values("official_resnet18", "official_resnet50_v2", "vgg11", "mobilenet_v2",
                                         "nasnet", "nasnet_paper", "cifar10/nasnet",
                                         "cifar10/densenet40_k12_paper", "densenet121", "small_resnet",
                                         "convnet_small_overfeat", "cifar10/alexnet", "cifar10/resnet20_v2",
                                         "googlenet", "resnext50_32x4d", "efficientnet_b0",
                                         "mobilenet_v3_small", "convnext_tiny"),
                         test_name);

// In training, each norm of so deep a network without shortcuts magnifies the rounding errors before it: a
// change in the last bit of the pixels moves the reference engine's own logits by 30% at a batch of 2.
TEST(Inception4, AgreesWithTheReferenceEngineInInference) {
  const training::StepConfig config{.batch_size = 1, .forward_only = true};
  EXPECT_LT(relative_error(train(shrunk("inception4"), config, &engines::kCpuEngine, 1, 0).logits,
                           train(shrunk("inception4"), config, &engines::kReferenceEngine, 1, 0).logits),
            1e-4);
}

}  // namespace
}  // namespace cnnbench::models
