// The promises of engine.h.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engines/harness.h"
#include "engines/registry.h"
#include "engines/two_layers.h"
#include "graph/builder.h"

namespace cnnbench::engines {
namespace {

using testing::Each;
using testing::ElementsAre;

class Programs : public testing::TestWithParam<std::string> {
 protected:
  ThreadPool pool_{2};
  std::unique_ptr<Engine> engine_ = make_engine({.record = &engine_named(GetParam())}, pool_);
};

TEST_P(Programs, AnnounceGradientsLastLayerFirstAndApplyWhatIsWrittenBack) {
  const TwoLayers net(true);
  const auto program = net.compile_with_ones(*engine_);
  std::vector<Value> announced;
  program->run_gradients([&](Value gradient) {
    announced.push_back(gradient);
    EXPECT_THAT(read_floats(net.graph, *program, gradient), Each(16));
  });
  EXPECT_THAT(announced, ElementsAre(net.gradients[1], net.gradients[0]));
  EXPECT_THAT(read_floats(net.graph, *program, net.kernels[0]), Each(1));

  write_floats(*program, net.gradients[0], Floats(256, 3));
  program->run_apply();
  EXPECT_THAT(read_floats(net.graph, *program, net.kernels[0]), Each(-2));
  EXPECT_THAT(read_floats(net.graph, *program, net.kernels[1]), Each(-15));
}

TEST_P(Programs, ShareVariablesAndNeverUseStalePackedWeights) {
  const TwoLayers training(true);
  const TwoLayers inference(false);
  const int64_t bytes_alone = engine_->bytes_needed(inference.graph);
  const auto trainer = training.compile_with_ones(*engine_);
  EXPECT_EQ(engine_->bytes_needed(inference.graph), bytes_alone - 2 * 1024);
  const auto evaluator = inference.compile_with_ones(*engine_);
  const auto evaluate = [&] {
    evaluator->run_gradients({});
    return read_floats(inference.graph, *evaluator, inference.y);
  };
  EXPECT_THAT(evaluate(), Each(256));
  trainer->run_gradients({});
  trainer->run_apply();
  EXPECT_THAT(evaluate(), Each(256 * 15 * 15));
  write_floats(*trainer, training.kernels[0], Floats(256, 2));
  EXPECT_THAT(evaluate(), Each(256 * 2 * -15));
}

TEST_P(Programs, RefuseAWrongSizeAndAValueThatMayBeGone) {
  const TwoLayers net(false);
  const auto program = engine_->compile(net.graph);
  EXPECT_THROW(write_floats(*program, net.x, Floats(15)), std::invalid_argument);
  EXPECT_THROW(read_floats(net.graph, *program, net.graph.nodes()[0].outputs[0]), std::invalid_argument);
}

INSTANTIATE_TEST_SUITE_P(EveryEngine, Programs, testing::Values("native", "reference"));

TEST(CpuEngine, NeedsMemoryInProportionToADenseBlocksDepth) {
  ThreadPool pool(2);
  const auto bytes_for = [&](int layers, const EngineConfig& config) {
    const Experiment experiment({.build = [=](Graph& graph) {
      Builder b(graph, {});
      Value x = b.conv(graph.add_input({Shape{64, 32, 32, 3}}), {.channels = 16});
      for (int layer = 0; layer < layers; ++layer) {
        x = b.concat({x, b.conv(b.relu(b.batch_norm(x)), {.channels = 16, .kernel = 3})});
      }
      return b.spatial_mean(x);
    }});
    return static_cast<double>(make_engine(config, pool)->bytes_needed(experiment.graph));
  };
  EXPECT_LT(bytes_for(32, {}) / bytes_for(16, {}), 2.1);
  const EngineConfig copying{.disabled_passes = {"share_channels"}};
  EXPECT_GT(bytes_for(32, copying) / bytes_for(16, copying), 3);
}

TEST(CpuEngine, KeepsNoPackedWeightsThatALargeBatchPaysFor) {
  ThreadPool pool(2);
  constexpr int64_t kLayerBytes = 64 * 64 * 4;
  const auto bytes_of_a_layer = [&](int64_t pixels) {
    const auto bytes_for = [&](int layers) {
      Graph graph;
      Builder b(graph, {});
      Value x = graph.add_input({Shape{1, 1, pixels, 64}});
      for (int layer = 0; layer < layers; ++layer) {
        x = b.conv(x, {.channels = 64});
      }
      graph.add_output(x);
      return make_engine({}, pool)->bytes_needed(graph);
    };
    return (bytes_for(10) - bytes_for(6)) / 4;
  };
  EXPECT_EQ(bytes_of_a_layer(49), 2 * kLayerBytes);
  EXPECT_EQ(bytes_of_a_layer(4096), kLayerBytes);
}

}  // namespace
}  // namespace cnnbench::engines
