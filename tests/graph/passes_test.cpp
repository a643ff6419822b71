// What the passes remove. That they keep the results is tested with the engines.

#include "graph/passes/passes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "base/error.h"
#include "graph/autodiff.h"
#include "graph/builder.h"
#include "graph/node_facts.h"

namespace cnnbench::graph {
namespace {

using testing::ElementsAre;

bool anything(const Node& /*node*/) { return true; }

std::vector<std::string> listing(const Graph& graph) {
  graph.verify();
  std::vector<std::string> lines;
  for (const Node& node : graph.nodes()) {
    if (!node.is<UpdateMovingStatistics, NormalizeFactors, Fill>()) {
      lines.push_back(std::string(op_name(node.op)) + (node.epilogue.scale ? "+scale" : "") +
                      (node.epilogue.addend ? "+add" : "") + (node.epilogue.relu() ? "+relu" : ""));
    }
  }
  return lines;
}

Graph residual_block(bool training) {
  Graph graph;
  const Value x = graph.add_input({Shape{2, 5, 5, 8}});
  Builder b(graph, {.training = training});
  const Value inner = b.relu(b.conv_norm(x, {.channels = 4}, {.gamma = true}));
  const Value y = b.relu(b.add(x, b.conv_norm(inner, {.channels = 8}, {})));
  graph.add_output(y);
  if (training) {
    const Value second_kernel = graph.variables()[5].value;
    for (const Value gradient :
         differentiate(graph, y, graph.add_input(graph.type(y)), std::vector{x, second_kernel})) {
      graph.add_output(gradient);
    }
  }
  return graph;
}

TEST(Passes, FuseAnyActivationIntoItsNormBothWays) {
  Graph graph;
  const Value x = graph.add_input({Shape{2, 5, 5, 8}});
  Builder b(graph, {});
  const Value y = b.apply(Unary{Silu{}}, {b.batch_norm(x)});
  graph.add_output(y);
  graph.add_output(differentiate(graph, y, graph.add_input(graph.type(y)), std::vector{x})[0]);
  fuse_function_gradient(graph);
  fuse_relu(graph, anything);
  EXPECT_THAT(listing(graph), ElementsAre("batch_norm", "batch_norm_gradient"));
}

TEST(Passes, SplitNoConstantWeightsThatLookLikeABatch) {
  Graph graph;
  const Value x = graph.add_input({Shape{3, 32, 32, 4}});
  const ConvGeometry blur{.batch = 3,
                          .in_channels = 4,
                          .out_channels = 4,
                          .window = make_window(graph.shape(x), 3, 1, Padding::kSame)};
  const Value weights = graph.add(Fill{.shape = blur.kernel_shape(), .value = 1}, {});
  graph.add_output(graph.add(Conv{blur}, {x, weights}));
  split_batch(graph, 0);
  EXPECT_THAT(listing(graph), ElementsAre("take_examples", "conv", "put_examples"));
}

TEST(Passes, LeaveNoReluOrAddOnItsOwnInTraining) {
  Graph graph = residual_block(true);
  fuse_add(graph, anything);
  fuse_relu(graph, anything);
  fuse_relu_gradient(graph);
  recompute_norms(graph);
  EXPECT_THAT(listing(graph),
              ElementsAre("conv", "batch_norm+relu", "conv", "batch_norm+add+relu", "batch_norm_gradient",
                          "normalize+relu", "conv_kernel_gradient", "conv_input_gradient",
                          "batch_norm_gradient", "conv_input_gradient+add"));
}

TEST(Passes, LeaveOnlyConvolutionsInInference) {
  Graph graph = residual_block(false);
  fold_normalize(graph, anything);
  fuse_add(graph, anything);
  fuse_relu(graph, anything);
  EXPECT_THAT(listing(graph), ElementsAre("conv+scale+relu", "conv+scale+add+relu"));
}

TEST(Passes, KeepToWhatTheEngineSupports) {
  Graph graph = residual_block(false);
  const auto not_conv = [](const Node& node) { return !node.is<Conv>(); };
  fold_normalize(graph, not_conv);
  fuse_relu(graph, not_conv);
  EXPECT_THAT(listing(graph), ElementsAre("conv", "normalize+relu", "conv", "normalize", "add+relu"));
}

TEST(Passes, DoNotFuseAwayAValueThatIsStillRead) {
  Graph graph;
  const Value x = graph.add_input({Shape{4}});
  const Value sum = graph.add(Add{}, {x, x});
  graph.add_output(sum);
  graph.add_output(graph.add(Relu{}, {sum}));
  fuse_relu(graph, anything);
  EXPECT_THAT(listing(graph), ElementsAre("add", "relu"));
}

TEST(Passes, DoNotPutAnAddBeforeARelu) {
  Graph graph;
  const Value x = graph.add_input({Shape{4}});
  graph.add_output(graph.add(Add{}, {x, graph.add(Relu{}, {graph.add(Add{}, {x, x})})}));
  fuse_relu(graph, anything);
  fuse_add(graph, anything);
  EXPECT_THAT(listing(graph), ElementsAre("add+relu", "add"));
}

TEST(Passes, FuseAnyActivationThatTheEngineTakes) {
  Graph graph;
  const Value x = graph.add_input({Shape{4}});
  graph.add_output(graph.add(Unary{Sigmoid{}}, {graph.add(Add{}, {x, x})}));
  fuse_relu(graph, anything);
  ASSERT_EQ(graph.nodes().size(), 1);
  EXPECT_EQ(fused_name(graph.nodes()[0]), "add+sigmoid");
}

TEST(Passes, ExpandWhatTheEngineLacksOrRefuseItByName) {
  Graph graph;
  graph.add_output(graph.add(SpatialMean{}, {graph.add_input({Shape{2, 3, 3, 4}})}));
  EXPECT_THAT(listing(expand_unsupported(graph, anything)), ElementsAre("spatial_mean"));
  EXPECT_THAT(listing(expand_unsupported(graph, [](const Node& node) { return !node.is<SpatialMean>(); })),
              ElementsAre("reduce_mean", "reshape"));
  EXPECT_THAT(
      [&] { expand_unsupported(graph, &Node::is<Reshape>); },
      testing::ThrowsMessage<RunError>(testing::HasSubstr("'reduce_mean', which 'spatial_mean' needs")));
}

TEST(Passes, KeepStatisticsInFp32) {
  Graph graph;
  const Expr x = Expr(graph, graph.add_input({Shape{2, 3, 3, 4}})).then(Relu{});
  const Expr scale = x.then(Reduce{.axes = {3}}).then(Unary{Rsqrt{}});
  const Expr y = x * scale;
  store_images_in_bf16(graph, anything);
  EXPECT_FALSE(graph.is_16_bit(scale.value()));
  EXPECT_TRUE(graph.is_16_bit(y.value()));
}

TEST(Passes, DeadNodesGoButUpdatesStay) {
  Graph graph = residual_block(true);
  const size_t nodes = graph.nodes().size();
  graph.add(Relu{}, {graph.add(Relu{}, {graph.inputs()[0]})});
  remove_dead_nodes(graph);
  EXPECT_EQ(graph.nodes().size(), nodes);
}

}  // namespace
}  // namespace cnnbench::graph
