#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <string>

#include "graph/builder.h"
#include "models/registry.h"

namespace cnnbench {
namespace {

Graph network(const std::string& name) {
  const Model& model = *find_model("imagenet", name);
  Graph graph;
  const Value images = graph.add_input({Shape{1, model.image_side, model.image_side, 3}});
  Builder builder(graph, {});
  builder.dense_linear(model.features(builder, images), {.features = 1001});
  return graph;
}

std::map<std::string, Variable> variables_of(const std::string& name) {
  const Graph graph = network(name);
  std::map<std::string, Variable> variables;
  for (const Variable& variable : graph.variables()) {
    variables[variable.name] = variable;
  }
  return variables;
}

// Counted in the graphs of tf_cnn_benchmarks. It has no v1.5 of depth 101 or 152; a stride changes no weight.
TEST(Models, HaveTheParametersOfTfCnnBenchmarks) {
  const std::map<std::string, int64_t> counts = {{"trivial", 4263877},         {"resnet50", 25559081},
                                                 {"resnet50_v1.5", 25559081},  {"resnet50_v2", 25536361},
                                                 {"resnet101", 44551209},      {"resnet101_v1.5", 44551209},
                                                 {"resnet101_v2", 44511081},   {"resnet152", 60194857},
                                                 {"resnet152_v1.5", 60194857}, {"resnet152_v2", 60139369}};
  for (const auto& [name, expected] : counts) {
    const Graph graph = network(name);
    int64_t parameters = 0;
    for (const Variable& variable : graph.variables()) {
      parameters += variable.role == Variable::Role::kTrainable ? graph.shape(variable.value).elements() : 0;
    }
    EXPECT_EQ(parameters, expected) << name;
  }
}

TEST(Models, HaveTheMultiplyAddsOfTfCnnBenchmarks) {
  EXPECT_EQ(network("trivial").flops(), 2 * 4258779.0);
  EXPECT_EQ(network("resnet50").flops(), 2 * 3857975296.0);
  EXPECT_EQ(network("resnet50_v1.5").flops(), 2 * 4089186304.0);
  EXPECT_EQ(network("resnet50_v2").flops(), 2 * 3857975296.0);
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
}  // namespace cnnbench
