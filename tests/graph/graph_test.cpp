#include "graph/graph.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "graph/autodiff.h"
#include "graph/rate_schedule.h"

namespace cnnbench::graph {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Window, PadsAsTensorFlowDoes) {
  EXPECT_THAT(make_window_axis(224, 7, 2, Padding::kSame), FieldsAre(224, 7, 2, 2, 3, 1));
  EXPECT_THAT(make_window_axis(224, 7, 2, Padding::kFixed), FieldsAre(224, 7, 2, 3, 3, 1));
  EXPECT_THAT(make_window_axis(112, 3, 2, Padding::kSame), FieldsAre(112, 3, 2, 0, 1, 1));
  EXPECT_THAT(make_window_axis(56, 1, 2, Padding::kSame), FieldsAre(56, 1, 2, 0, 0, 1));
  EXPECT_EQ(make_window_axis(227, 11, 4, Padding::kValid).output(), 55);
  EXPECT_THROW(make_window_axis(2, 3, 2, Padding::kValid), GraphError);
}

TEST(Graph, AShapeErrorNamesTheOpAndBothShapes) {
  Graph graph;
  const Value a = graph.add_input({Shape{2, 3}});
  const Value b = graph.add_input({Shape{4, 5}});
  EXPECT_THAT(
      [&] { graph.add(MatMul{}, {a, b}); },
      ThrowsMessage<GraphError>(AllOf(HasSubstr("matmul"), HasSubstr("[3, 5]"), HasSubstr("[4, 5]"))));
}

TEST(Graph, GenericOpsRefuseWrongShapes) {
  const auto expect_refusal = [](const Op& op, const Types& inputs, const char* reason) {
    EXPECT_THAT([&] { infer_outputs(op, inputs); }, ThrowsMessage<GraphError>(HasSubstr(reason)));
  };
  const TensorType x{Shape{2, 3}};
  expect_refusal(Binary{}, {x, {Shape{2}}}, "[2, 3] and [2] do not broadcast");
  expect_refusal(Binary{}, {x, {Shape{3}, ElementType::kInt32}}, "int32[3]");
  expect_refusal(Unary{}, {{Shape{1, 1, 1, 1, 1, 1, 1}}}, "up to 6 axes");
  expect_refusal(Broadcast{{3}}, {x}, "does not fit into [3]");
  expect_refusal(Reshape{{5}}, {x}, "number of elements");
  expect_refusal(Transpose{{1, 1}}, {x}, "axis 1 is named twice");
  expect_refusal(Reduce{.axes = {2}}, {x}, "axis 2");
  expect_refusal(Constant::of({3}, {1, 2}), {}, "needs 3 values, got 2");
  expect_refusal(Gather{}, {x, x}, "int32[2, 3]");
  expect_refusal(BatchMatMul{}, {{Shape{2, 3, 4}}, {Shape{3, 4, 5}}}, "leading axes");
}

TEST(Graph, RefusesTwoVariablesOfOneName) {
  Graph graph;
  graph.add_variable({.name = "w"}, {1});
  EXPECT_THROW(graph.add_variable({.name = "w"}, {1}), GraphError);
}

TEST(Graph, VerifyFindsAReadBeforeTheWrite) {
  Graph graph;
  graph.add(Relu{}, {graph.add(Relu{}, {graph.add_input({Shape{2}})})});
  graph.verify();
  std::ranges::reverse(graph.mutable_nodes());
  EXPECT_THROW(graph.verify(), GraphError);
}

TEST(Autodiff, ComputesOnlyWhatTheSourcesNeed) {
  Graph graph;
  const Value x = graph.add_input({Shape{2, 3}});
  const Value w = graph.add_input({Shape{3, 5}});
  const Value y = graph.add(MatMul{}, {x, w});
  differentiate(graph, y, graph.add_input(graph.type(y)), std::vector{w});
  EXPECT_EQ(graph.nodes().size(), 2);
  EXPECT_EQ(graph.flops(), 2 * (2 * 2 * 3 * 5));
}

TEST(Autodiff, GivesEachSourceAGradientThatNothingElseReads) {
  Graph graph;
  const Value a = graph.add_input({Shape{2, 3}});
  const Value b = graph.add_input({Shape{2, 3}});
  const Value x = graph.add_input({Shape{2, 3}});
  const Value y = graph.add(Add{}, {a, graph.add(Add{}, {b, graph.add(Relu{}, {x})})});
  const std::vector<Value> gradients =
      differentiate(graph, y, graph.add_input(graph.type(y)), std::vector{a, b, x});
  EXPECT_NE(gradients[0], gradients[1]);
  for (const Value gradient : gradients) {
    EXPECT_TRUE(Uses(graph).readers(gradient).empty());
  }
}

TEST(Autodiff, RefusesWhatItCannotDifferentiate) {
  const auto gradient_of = [](auto pick_target) {
    Graph graph;
    const Value x = graph.add_input({Shape{2, 3}});
    const Value channel = graph.add_input({Shape{3}});
    const Value target = pick_target(graph, x, channel);
    differentiate(graph, target, graph.add_input(graph.type(target)), std::vector{x});
  };
  EXPECT_THAT([&] { gradient_of([](Graph& g, Value x, Value /*c*/) { return g.add(SumRows{}, {x}); }); },
              ThrowsMessage<GraphError>(HasSubstr("sum_rows has no gradient")));
  EXPECT_THAT(
      [&] { gradient_of([](Graph& g, Value x, Value c) { return g.add_node(BatchNorm{}, {x, c, c})[1]; }); },
      ThrowsMessage<GraphError>(HasSubstr("first output")));
  EXPECT_THAT([&] { gradient_of([](Graph& g, Value /*x*/, Value c) { return g.add(Relu{}, {c}); }); },
              ThrowsMessage<GraphError>(HasSubstr("does not depend")));
}

TEST(RateSchedule, ChangesAtTheRightSteps) {
  const RateSchedule pieces = with_linear_ramp(piecewise_rate(1, {{.first_step = 6, .rate = 0.5}}), 1, 4);
  EXPECT_EQ(pieces(0), 0);
  EXPECT_EQ(pieces(3), 0.75);
  EXPECT_EQ(pieces(5), 1);
  EXPECT_EQ(pieces(6), 0.5);
  const RateSchedule stairs = staircase_rate(8, 0.5, 3, 1.5);
  EXPECT_EQ(stairs(2), 8);
  EXPECT_EQ(stairs(3), 4);
  EXPECT_EQ(stairs(9), 1.5);
}

}  // namespace
}  // namespace cnnbench::graph
