#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <string>

#include "models/export/onnx_export.h"
#include "models/model.h"
#include "models/networks.h"
#include "models/summary.h"

namespace cnnbench::models {
namespace {

Graph network(const std::string& name) {
  return step_of(model_named(name), {.batch_size = 1, .forward_only = true}).graph;
}

std::map<std::string, Variable> variables_of(const std::string& name) {
  const Graph graph = network(name);
  std::map<std::string, Variable> variables;
  for (const Variable& variable : graph.variables()) {
    variables[variable.name] = variable;
  }
  return variables;
}

TEST(Models, AllHaveTheParametersOfTheirSources) {
  std::map<std::string, int64_t> counts = {// Counted in the graphs of tf_cnn_benchmarks.
                                           {"trivial", 4263877},
                                           {"lenet", 2173353},
                                           {"alexnet", 61842345},
                                           {"overfeat", 145924969},
                                           {"vgg11", 132867433},
                                           {"vgg16", 138361641},
                                           {"vgg19", 143671337},
                                           {"googlenet", 6999577},
                                           {"inception3", 23819401},
                                           {"inception4", 42649769},
                                           {"resnet50", 25559081},
                                           {"resnet50_v1.5", 25559081},
                                           {"resnet50_v2", 25536361},
                                           {"resnet101", 44551209},
                                           {"resnet101_v2", 44511081},
                                           {"resnet152", 60194857},
                                           {"resnet152_v2", 60139369},
                                           {"mobilenet", 4509155},
                                           {"nasnet", 5291035},
                                           {"nasnetlarge", 88757183},
                                           {"cifar10/trivial", 56332},
                                           {"cifar10/alexnet", 1756619},
                                           {"cifar10/resnet20", 269787},
                                           {"cifar10/resnet20_v2", 269467},
                                           {"cifar10/resnet32", 464219},
                                           {"cifar10/resnet32_v2", 463675},
                                           {"cifar10/resnet44", 658651},
                                           {"cifar10/resnet44_v2", 657883},
                                           {"cifar10/resnet56", 853083},
                                           {"cifar10/resnet56_v2", 852091},
                                           {"cifar10/resnet110", 1728027},
                                           {"cifar10/resnet110_v2", 1726027},
                                           {"cifar10/densenet40_k12", 357491},
                                           {"cifar10/densenet100_k12", 2217411},
                                           {"cifar10/densenet100_k24", 8659995},
                                           {"cifar10/nasnet", 3347307}};
  // A stride changes no weight, and a gamma stands where there was a bias.
  for (const char* name : {"resnet101", "resnet152"}) {
    counts[name + std::string("_v1.5")] = counts[name];
  }
  for (const char* name : {"nasnet", "nasnetlarge", "cifar10/nasnet"}) {
    counts[name + std::string("_paper")] = counts[name];
  }
  counts["mobilenet_v2"] = counts["mobilenet"] - 1002 * 1001;

  // The usual counts of the papers' networks, plus the weights and bias of one more class.
  counts["densenet121"] = 7978856 + 1025;
  counts["densenet169"] = 14149480 + 1665;
  counts["densenet201"] = 20013928 + 1921;
  constexpr int64_t kFirstProjection = 64 * 64 + 2 * 64;
  const std::map<int, int64_t> official = {{18, 11689512 + 513 + kFirstProjection},
                                           {34, 21797672 + 513 + kFirstProjection},
                                           {50, counts["resnet50"]},
                                           {101, counts["resnet101"]},
                                           {152, counts["resnet152"]},
                                           {200, 64673832 + 2049}};
  for (const auto& [depth, count] : official) {
    const int64_t norms_of_projections = int64_t{depth < 50 ? 2 : 8} * (64 + 128 + 256 + 512);
    counts["official_resnet" + std::to_string(depth)] = count;
    counts["official_resnet" + std::to_string(depth) + "_v2"] = count - norms_of_projections;
  }

  // Added up from the scripts' layers.
  counts["convnet_alexnet"] =
      counts["alexnet"] - 9 * (384 * 384 + 384 * 256 - 384 * 256 - 256 * 256) - 128 - 4097;
  counts["convnet_overfeat"] = counts["overfeat"] - 4097;
  counts["convnet_small_overfeat"] =
      23296 + 307392 + 663936 + 884992 + 590080 + 6401 * 768 + 769 * 1024 + 1025 * 1000;
  int64_t small = 27 * 16 + 18 * 16 * 16 + 6 * 16 + 130 * 500;
  for (const int64_t width : {32, 64, 128}) {
    small += 36 * width * width + 8 * width;
  }
  counts["small_resnet"] = counts["cifar10/small_resnet"] = small;

  // Counted in torchvision's models.
  counts["resnet50_torchvision"] = 25557032;
  counts["resnext50_32x4d"] = 25028904;
  counts["mobilenet_v3_small"] = 2542856;
  counts["mobilenet_v3_large"] = 5483032;
  counts["efficientnet_b0"] = 5288548;
  counts["convnext_tiny"] = 28589128;
  counts["vit_b_16"] = 86567656;

  // Added up from the paper's figure. At each level: two convolutions down, one up, and two after that.
  const auto conv_norm = [](int64_t inputs, int64_t outputs) { return (9 * inputs + 2) * outputs; };
  counts["unet"] = conv_norm(3, 64) + conv_norm(64, 64) + int64_t{65} * 21;
  for (const int64_t width : {64, 128, 256, 512}) {
    counts["unet"] += conv_norm(width, 2 * width) + conv_norm(2 * width, 2 * width) +
                      (8 * width + 1) * width + conv_norm(2 * width, width) + conv_norm(width, width);
  }

  // The paper gives tenths of millions.
  const std::map<std::string, int64_t> tenths = {{"cifar10/densenet40_k12_paper", 10},
                                                 {"cifar10/densenet100_k12_paper", 70},
                                                 {"cifar10/densenet100_k24_paper", 272}};
  for (const Model& model : all_models()) {
    const std::string name = full_name(model);
    const int64_t parameters = count_parameters(network(name));
    if (tenths.contains(name)) {
      EXPECT_NEAR(static_cast<double>(parameters) / 1e5, tenths.at(name), 0.6) << name;
    } else {
      EXPECT_EQ(parameters, counts[name]) << name;
    }
  }
}

TEST(Models, HaveTheMultiplyAddsOfTfCnnBenchmarks) {
  const std::map<std::string, double> counts = {{"trivial", 4258779},
                                                {"lenet", 14034944},
                                                {"alexnet", 838792896},
                                                {"overfeat", 2801408000},
                                                {"vgg11", 7609094144},
                                                {"vgg16", 15470268416},
                                                {"vgg19", 19632066560},
                                                {"googlenet", 1582672896},
                                                {"inception3", 5713218144},
                                                {"inception4", 12253976160},
                                                {"resnet50", 3857975296},
                                                {"resnet50_v1.5", 4089186304},
                                                {"resnet50_v2", 3857975296},
                                                {"mobilenet", 301777553},
                                                {"cifar10/alexnet", 32778304},
                                                {"cifar10/resnet56", 125485760},
                                                {"cifar10/resnet110_v2", 252887744},
                                                {"cifar10/densenet40_k12", 151555896},
                                                {"cifar10/densenet100_k24", 3724206864}};
  for (const auto& [name, expected] : counts) {
    EXPECT_EQ(network(name).flops(), 2 * expected) << name;
  }
}

TEST(Models, FromOtherLibrariesKeepTheirNamesAndDecayTheirNorms) {
  const std::map<std::string, std::string> norms = {
      {"mobilenet", "MobilenetV2/expanded_conv_16/depthwise/BatchNorm/gamma"},
      {"nasnet", "reduction_cell_1/comb_iter_4/left/bn_sep_3x3_2/beta"},
      {"cifar10/nasnet", "cell_0/cell_output/reduction_1/path_bn/beta"},
      {"official_resnet50", "resnet_model/batch_normalization_52/gamma"}};
  for (const auto& [name, variable] : norms) {
    EXPECT_TRUE(variables_of(name)[variable].decays) << variable;
  }
  EXPECT_FLOAT_EQ(variables_of("mobilenet").at("MobilenetV2/Conv/weights").initializer.deviation, 0.09F);
}

TEST(Models, NasnetDropsMorePathsInLaterCells) {
  std::vector<Dropout> drops;
  const training::StepGraph step = step_of(model_named("cifar10/nasnet"));
  for (const Node& node : step.graph.nodes()) {
    if (node.is<Dropout>() && node.phase == Phase::kForward) {
      drops.push_back(std::get<Dropout>(node.op));
    }
  }
  ASSERT_EQ(drops.size(), 18 * 8 + 2 * 9);
  EXPECT_FLOAT_EQ(drops.front().keep, 0.98F);
  EXPECT_FLOAT_EQ(drops.back().keep, 0.6F);
  EXPECT_TRUE(drops.back().whole_examples);
  EXPECT_EQ(drops.back().ramp_steps, 937500);
}

TEST(Models, HaveTorchvisionsStochasticDepth) {
  struct Case {
    const char* model;
    size_t branches;  // that may be dropped
    float last_keep;
  };
  for (const auto& [name, branches, last_keep] :
       {Case{"efficientnet_b0", 9, 0.825F}, {"convnext_tiny", 17, 0.9F}}) {
    std::vector<float> keeps;
    const training::StepGraph step = step_of(model_named(name));
    for (const Node& node : step.graph.nodes()) {
      const auto* drop = std::get_if<Dropout>(&node.op);
      if (drop != nullptr && drop->whole_examples && node.phase == Phase::kForward) {
        keeps.push_back(drop->keep);
      }
    }
    ASSERT_EQ(keeps.size(), branches) << name;
    EXPECT_FLOAT_EQ(keeps.back(), last_keep) << name;
  }
}

TEST(Models, AllHaveAnOnnxForm) {
  for (const Model& model : all_models()) {
    EXPECT_NO_THROW(OnnxExport(model, 11, DataFormat::kNchw)) << full_name(model);
  }
}

TEST(Models, HaveTheirOwnRates) {
  struct Case {
    const char* model;
    int64_t last_step;  // with the first rate, at a batch of 128
    double first_rate;
    double next_rate;
  };
  for (const auto& [name, last_step, first_rate, next_rate] : {Case{"vgg16", 1000000, 0.005, 0.005},
                                                               {"cifar10/nasnet", 1000000, 0.025, 0.025},
                                                               {"official_resnet34_v2", 300273, 0.05, 0.005},
                                                               {"cifar10/alexnet", 39061, 0.1, 0.01},
                                                               {"cifar10/resnet56", 31980, 0.1, 0.01},
                                                               {"cifar10/densenet40_k12", 58500, 0.1, 0.01},
                                                               {"small_resnet", 9374, 0.002, 0.00191}}) {
    const Model& model = model_named(name);
    const RateSchedule rate = model.default_rate(
        {.global_batch = 128, .training_examples = model.dataset == "cifar10" ? 50000 : 1281167});
    EXPECT_DOUBLE_EQ(rate(0), first_rate) << name;
    EXPECT_DOUBLE_EQ(rate(last_step), first_rate) << name;
    EXPECT_DOUBLE_EQ(rate(last_step + 1), next_rate) << name;
  }
}

TEST(Models, NameAndInitializeVariablesAsTfCnnBenchmarksDoes) {
  const auto v1 = variables_of("resnet50");
  EXPECT_NEAR(v1.at("conv0/conv2d/kernel").initializer.deviation, std::sqrt(1.0 / 147) / 0.87962566, 1e-7);
  EXPECT_NEAR(v1.at("affine0/weights").initializer.deviation, std::sqrt(1.0 / 2048), 1e-7);
  EXPECT_EQ(v1.at("resnet_v115/conv52/batchnorm52/gamma").initializer.mean, 1);
  EXPECT_EQ(v1.at("resnet_v10/conv1/batchnorm1/moving_variance").initializer.mean, 1);
  EXPECT_TRUE(v1.at("affine0/biases").decays);
  EXPECT_FALSE(v1.at("conv0/batchnorm0/beta").decays);

  const auto v2 = variables_of("resnet50_v2");
  EXPECT_TRUE(v2.contains("batchnorm49/beta"));
  EXPECT_FALSE(v2.contains("batchnorm49/gamma"));
  EXPECT_NEAR(variables_of("trivial").at("affine1/weights").initializer.deviation, std::sqrt(2.0), 1e-6);
}

TEST(Models, ResNetRampsUpThenDropsAfterEachBoundary) {
  const Model& model = *find_model("imagenet", "resnet50");
  // An epoch is 5004.56 steps: the ramp has 25022, and the boundaries are 150136 and 450410.
  const RateSchedule rate = model.default_rate({.global_batch = 256, .training_examples = 1281167});
  EXPECT_EQ(rate(0), 0);
  EXPECT_DOUBLE_EQ(rate(12511), 0.064);
  EXPECT_DOUBLE_EQ(rate(25022), 0.128);
  EXPECT_DOUBLE_EQ(rate(150136), 0.128);
  EXPECT_DOUBLE_EQ(rate(150137), 0.0128);
  EXPECT_DOUBLE_EQ(rate(450411), 0.0000128);
  const RateSchedule scaled = model.default_rate(
      {.global_batch = 512, .training_examples = 1281167, .summed_replicas = 8, .resnet_base_rate = 0.4});
  EXPECT_DOUBLE_EQ(scaled(20000), 0.1);
}

TEST(Models, BelongToTheirDataset) {
  EXPECT_EQ(find_model("cifar10", "trivial")->image_side, 32);
  EXPECT_EQ(find_model("cifar10", "resnet50"), nullptr);
}

}  // namespace
}  // namespace cnnbench::models
