// The loss and the optimizer that follow PyTorch, against numbers from PyTorch in fp64.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engines/case_makers.h"
#include "engines/harness.h"
#include "engines/registry.h"

namespace cnnbench::engines {
namespace {

auto is_near(const Floats& expected) { return testing::Pointwise(testing::FloatNear(1e-6F), expected); }

// torch.optim.AdamW(betas=(0.8, 0.95), eps=0.05, weight_decay=0.3), at a new rate in each step
TEST(LikePyTorch, AdamW) {
  Graph graph;
  const Value weights = variable(graph, "weights", {4});
  const Value gradient = input(graph, {4});
  const Value rate = input(graph, {});
  const Value loss_scale = input(graph, {});
  const std::vector powers = {variable(graph, "beta1_power", {}), variable(graph, "beta2_power", {})};
  graph.begin_phase(Phase::kApply);
  const Value rates =
      graph.add(AdamRate{.beta1 = 0.8F, .beta2 = 0.95F, .for_adamw = true}, {rate, powers[0], powers[1]});
  graph.add_node(
      Update{{.kind = OptimizerKind::kAdamW,
              .momentum = 0.8F,
              .square_decay = 0.95F,
              .epsilon = 0.05F,
              .decoupled_decay = 0.3F}},
      {weights, gradient, rates, loss_scale, variable(graph, "m", {4}), variable(graph, "v", {4})});
  const std::vector<std::pair<float, Floats>> steps = {
      {0.1F, {0.5F, -0.01F, 0, 2}}, {0.2F, {-1, 0.02F, 0, 1}}, {0.05F, {0.25F, 0.03F, 0, -4}}};

  ThreadPool pool(1);
  for (const EngineRecord* record : {&kReferenceEngine, &kCpuEngine}) {
    const auto engine = make_engine({.record = record}, pool);
    const auto program = engine->compile(graph);
    write_floats(*program, weights, {1, -2, 0.5F, 3});
    write_floats(*program, powers[0], {0.8F});
    write_floats(*program, powers[1], {0.95F});
    for (auto [step_rate, values] : steps) {
      std::ranges::transform(values, values.begin(), [](float value) { return 8 * value; });
      write_floats(*program, gradient, values);
      write_floats(*program, loss_scale, {8});
      write_floats(*program, rate, {step_rate});
      program->run_step();
    }
    EXPECT_THAT(read_floats(graph, *program, weights),
                is_near({0.89816212F, -1.8120171F, 0.4490615F, 2.4426565F}));
  }
}

// cross_entropy(ignore_index=-1, label_smoothing=0.2, reduction="sum") / 4
TEST(LikePyTorch, SmoothedLossWithAnIgnoredRow) {
  ThreadPool pool(1);
  for (const auto& [logits, labels] : {std::pair<Shape, Shape>{{4, 3}, {4}}, {{1, 2, 2, 3}, {1, 2, 2}}}) {
    Experiment experiment({.build = [&, x = logits, y = labels](Graph& graph) {
      return graph.add(SoftmaxCrossEntropy{0.2F},
                       {input(graph, x), graph.add_input({y, ElementType::kInt32})});
    }});
    const std::vector<Value>& inputs = experiment.graph.inputs();
    std::ranges::copy(Floats{1, 2, -1, NAN, 0, 4, 3, 3, -2, -1, 0, 1},
                      experiment.start.at(inputs[0]).values<float>().begin());
    std::ranges::copy(std::vector{1, -1, 2, 0}, experiment.start.at(inputs[1]).values<int32_t>().begin());
    experiment.start.at(inputs[2]).values<float>()[0] = 1;
    for (const EngineRecord* record : {&kReferenceEngine, &kCpuEngine}) {
      const std::vector<Floats> got = experiment.outcome(*make_engine({.record = record}, pool));
      EXPECT_THAT(got[0], is_near({1.9632822F}));
      EXPECT_THAT(got[1], is_near({0.048207448F, -0.040320538F, -0.0078869099F, 0, 0, 0, 0.10791363F,
                                   0.10791363F, -0.21582725F, -0.19415902F, 0.044515451F, 0.14964357F}));
    }
  }
}

}  // namespace
}  // namespace cnnbench::engines
