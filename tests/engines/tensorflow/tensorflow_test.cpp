// The TensorFlow engine against the reference engine, and the promises of engine.h.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <string>

#include "base/error.h"
#include "engines/harness.h"
#include "engines/registry.h"
#include "engines/two_layers.h"
#include "graph/builder.h"

namespace cnnbench::engines {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

EngineConfig tensorflow_with(const TensorFlowOptions& options, Precision precision = Precision::kFp32) {
  return {.record = &kTensorFlowEngine, .precision = precision, .tensorflow = options};
}

// Unlike Experiment::outcome(), this runs its second step as a whole one.
std::vector<Floats> mixed_outcome(const Experiment& experiment, const EngineConfig& config) {
  ThreadPool pool(2);
  const auto engine = make_engine(config, pool);
  const auto program = engine->compile(experiment.graph);
  experiment.feed(*program);
  program->run_gradients({});
  program->run_apply();
  program->run_step();
  std::vector<Floats> tensors;
  for (const Value output : experiment.graph.outputs()) {
    tensors.push_back(read_floats(experiment.graph, *program, output));
  }
  for (const Variable& variable : experiment.graph.variables()) {
    tensors.push_back(read_floats(experiment.graph, *program, variable.value));
  }
  return tensors;
}

void expect_agreement(const Case& source, const EngineConfig& config) {
  const Experiment experiment(source);
  const std::vector<Floats> expected = mixed_outcome(experiment, {.record = &kReferenceEngine});
  std::vector<Floats> got;
  ASSERT_NO_THROW(got = mixed_outcome(experiment, config)) << source.name;
  const bool can_tip = std::ranges::any_of(experiment.graph.nodes(),
                                           [](const Node& node) { return node.is<Relu, MaxPool>(); });
  for (size_t index = 0; index < got.size(); ++index) {
    if (config.precision == Precision::kFp32) {
      EXPECT_LE(worst_error(got[index], expected[index], 0.3), 3e-4) << source.name << ", tensor " << index;
    } else {
      EXPECT_LE(mean_error(got[index], expected[index], 0.3), can_tip && index > 0 ? 0.15 : 0.03)
          << source.name << ", tensor " << index;
    }
  }
}

void expect_agreement_on_small_cases(const EngineConfig& config) {
  for (const Case& op_case : op_cases()) {
    const bool drowns = config.precision == Precision::kBf16 && op_case.name == "batch_norm_far_from_zero";
    if (!op_case.large && !drowns) {
      expect_agreement(op_case, config);
    }
  }
}

Case op_case_named(const std::string& name) {
  const std::vector<Case> cases = op_cases();
  return cases.at(std::ranges::find(cases, name, &Case::name) - cases.begin());
}

// A process reads that variable once, so this test comes first. Under ctest each has a process of its own.
TEST(TensorFlowEngine, AgreesInNchwOnOneDnnWithResourceVariables) {
  EngineConfig config = tensorflow_with(
      {.environment = {{"TF_ENABLE_ONEDNN_OPTS", "1"}}, .resource_variables = true, .single_l2_loss = true});
  config.layout = DataFormat::kNchw;
  expect_agreement_on_small_cases(config);
}

TEST(TensorFlowEngine, AgreesOnEveryOpCase) {
  for (const Case& op_case : op_cases()) {
    expect_agreement(op_case, tensorflow_with({}));
  }
}

TEST(TensorFlowEngine, AgreesOnRandomConvolutionsAndNetworks) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    expect_agreement(random_convolution(seed, 20), tensorflow_with({.optimizations = false}));
  }
  for (uint64_t seed = 0; seed < 6; ++seed) {
    expect_agreement(random_network(seed, seed % 3 != 0), tensorflow_with({.freezes = true}));
  }
}

TEST(TensorFlowEngine, AgreesOnRandomWindowsAndTokenLayers) {
  for (uint64_t seed = 0; seed < 70; ++seed) {
    expect_agreement(random_window_layer(seed, 20), tensorflow_with({.optimizations = false}));
  }
  for (uint64_t seed = 0; seed < 10; ++seed) {
    expect_agreement(random_token_layer(seed), tensorflow_with({.optimizations = false}));
  }
}

TEST(TensorFlowEngine, TakesAnyNameForAVariable) {
  expect_agreement({.build =
                        [](Graph& graph) {
                          Value sum = graph.add_input({Shape{3}});
                          for (const char* name :
                               {"onnx::Conv_497", "onnx__Conv_497", "/a/b", "_a b^:0", "gr\u00f6\u00dfe//"}) {
                            sum = graph.add(Add{}, {sum, graph.add_variable({.name = name}, {3})});
                          }
                          return sum;
                        }},
                   tensorflow_with({}));
}

TEST(TensorFlowEngine, AgreesOnPoolsWithFixedPadding) {
  constexpr PoolOptions kPool{.kernel = 3, .stride = 2, .padding = Padding::kFixed};
  expect_agreement({.build =
                        [&](Graph& graph) {
                          Builder b(graph, {});
                          const Value x = graph.add_input({Shape{2, 6, 8, 3}});
                          return b.add(b.max_pool(x, kPool), b.average_pool(x, kPool));
                        }},
                   tensorflow_with({}));
}

// oneDNN is on or off by the CPU. Under ctest this test has a process of its own, and so decides that.
TEST(TensorFlowEngine, AgreesWithoutOneDnnOnAPoolThatIsLargerThanItsImage) {
  expect_agreement({.build =
                        [&](Graph& graph) {
                          return Builder(graph, {}).average_pool(
                              graph.add_input({Shape{3, 2, 5, 6}}),
                              {.kernel = 6, .stride = 1, .padding = Padding::kSame});
                        }},
                   tensorflow_with({.environment = {{"TF_ENABLE_ONEDNN_OPTS", "0"}}}));
}

TEST(TensorFlowEngine, AgreesWithoutOneDnnOnGroupsAndDilation) {
  for (const char* name :
       {"grouped_block_inference", "grouped_conv", "dilated_conv", "depthwise_with_a_multiplier"}) {
    const TensorFlowOptions options{.environment = {{"TF_ENABLE_ONEDNN_OPTS", "0"}}, .freezes = true};
    expect_agreement(op_case_named(name), tensorflow_with(options));
  }
}

TEST(TensorFlowEngine, AgreesRoughlyInFp16) {
  expect_agreement_on_small_cases(tensorflow_with({.optimizations = false}, Precision::kFp16));
}

TEST(TensorFlowEngine, AgreesRoughlyInBf16) {
  expect_agreement_on_small_cases(tensorflow_with({.optimizations = false}, Precision::kBf16));
}

// The types of the ops that TensorFlow runs for a step.
std::set<std::string> ops_run(const Case& source, const TensorFlowOptions& options) {
  const Experiment experiment(source);
  ThreadPool pool(1);
  const auto engine = make_engine(tensorflow_with(options), pool);
  const auto program = engine->compile(experiment.graph);
  experiment.feed(*program);
  std::set<std::string> types;
  program->observe([&](const KernelTime& kernel) { types.emplace(kernel.name); });
  program->run_step();
  return types;
}

TEST(TensorFlowEngine, LetsItsSettingsChangeWhatRuns) {
  const Case layer{
      .build =
          [](Graph& graph) {
            Builder b(graph, {.training = false});
            return b.relu(b.conv_bias(graph.add_input({Shape{1, 5, 5, 3}}), {.channels = 4, .kernel = 3}));
          },
      .differentiable = false};
  EXPECT_THAT(ops_run(layer, {}), Not(Contains("Reshape")));
  EXPECT_THAT(ops_run(layer, {.optimizations = false}), Contains("Reshape"));
  EXPECT_THAT(ops_run(layer, {.rewriter_config = "disable_meta_optimizer: true # no"}), Contains("Reshape"));
  EXPECT_THAT(ops_run(layer, {}), Contains("VariableV2"));
  EXPECT_THAT(ops_run(layer, {.freezes = true}), Not(Contains("VariableV2")));
  EXPECT_THAT(ops_run(layer, {.resource_variables = true}), Not(Contains("VariableV2")));
  EXPECT_NO_THROW(ops_run(layer, {.rewriter_config = "auto_parallel {} scoped_allocator_opts <> # }"}));
  for (const char* text : {"remapping: MAYBE", "} optimizer_options {", "> optimizer_options <"}) {
    EXPECT_THROW(ops_run(layer, {.rewriter_config = text}), UsageError) << text;
  }

  const Case block = op_case_named("residual_training");
  for (const TensorFlowOptions& options :
       {TensorFlowOptions{.xla = true}, TensorFlowOptions{.xla_compile = true}}) {
    EXPECT_THAT(ops_run(block, options), Contains("_XlaRun"));
  }
  expect_agreement(op_case_named("dropout"), tensorflow_with({.xla_compile = true}));
}

class TensorFlowPrograms : public testing::Test {
 protected:
  ThreadPool pool_{2};
  std::unique_ptr<Engine> engine_ = make_engine(tensorflow_with({.freezes = true}), pool_);
};

TEST_F(TensorFlowPrograms, AnnounceGradientsAndApplyWhatIsWrittenBack) {
  const TwoLayers net(true);
  const auto program = net.compile_with_ones(*engine_);
  std::vector<Value> announced;
  program->run_gradients([&](Value gradient) {
    announced.push_back(gradient);
    EXPECT_THAT(read_floats(net.graph, *program, gradient), Each(16));
  });
  EXPECT_THAT(announced, ElementsAre(net.gradients[1], net.gradients[0]));
  write_floats(*program, net.gradients[0], Floats(256, 3));
  program->run_apply();
  EXPECT_THAT(read_floats(net.graph, *program, net.kernels[0]), Each(-2));
  EXPECT_THAT(read_floats(net.graph, *program, net.kernels[1]), Each(-15));
  EXPECT_THROW(write_floats(*program, net.x, Floats(15)), std::invalid_argument);
  EXPECT_THROW(read_floats(net.graph, *program, net.graph.nodes()[0].outputs[0]), std::invalid_argument);
}

TEST_F(TensorFlowPrograms, ShareVariablesEvenWhenFrozen) {
  const TwoLayers training(true);
  const TwoLayers inference(false);
  const auto trainer = training.compile_with_ones(*engine_);
  const auto evaluator = inference.compile_with_ones(*engine_);
  const auto evaluate = [&] {
    evaluator->run_gradients({});
    return read_floats(inference.graph, *evaluator, inference.y);
  };
  EXPECT_THAT(evaluate(), Each(256));
  trainer->run_step();
  EXPECT_THAT(evaluate(), Each(256 * 15 * 15));
  write_floats(*trainer, training.kernels[0], Floats(256, 2));
  EXPECT_THAT(evaluate(), Each(256 * 2 * -15));
}

// Gradients that arrive from elsewhere, with and without a divisor.
TEST_F(TensorFlowPrograms, ApplyAloneAndFollowTheDivisor) {
  Graph graph;
  const Value divisor = graph.add_input({});
  const Value weights = graph.add_variable({.name = "a b"}, {2, 2});
  const Value gradient = graph.add(Copy{}, {graph.add_input({Shape{2, 2}})});
  const Value rate = graph.add(Fill{.value = 1}, {});
  graph.begin_phase(Phase::kApply);
  graph.add_node(Update{}, {weights, gradient, rate, divisor});
  const auto program = engine_->compile(graph);
  write_floats(*program, gradient, Floats(4, 8));
  write_floats(*program, rate, {1});
  for (const float by : {1.0F, 4.0F, 1.0F}) {
    write_floats(*program, divisor, {by});
    program->run_apply();
  }
  EXPECT_THAT(read_floats(graph, *program, weights), Each(-18));
}

TEST_F(TensorFlowPrograms, CountEachProductOnceAndKeepNoGradientInAWholeStep) {
  const TwoLayers net(true);
  const auto program = net.compile_with_ones(*engine_);
  double flops = 0;
  program->observe([&](const KernelTime& kernel) { flops += kernel.flops; });
  program->run_step();
  EXPECT_EQ(flops, net.graph.flops());
  const std::string text = program->export_graphs(/*optimized=*/false, /*as_text=*/true).at(0).contents;
  EXPECT_THAT(text, HasSubstr("op: \"ApplyGradientDescent\""));
  EXPECT_THAT(text, Not(HasSubstr("name: \"kept/")));
  EXPECT_THROW(read_floats(net.graph, *program, net.gradients[0]), std::invalid_argument);
}

TEST(TensorFlowEngine, NeverLetsTheCpuPassForAGpu) {
  ThreadPool pool(1);
  EXPECT_THAT([&] { make_engine({.record = &kTensorFlowEngine, .gpu = 999}, pool); },
              testing::ThrowsMessage<RunError>(HasSubstr("TensorFlow")));
}

}  // namespace
}  // namespace cnnbench::engines
