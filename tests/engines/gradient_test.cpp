// The gradient rules and the reference engine against calculus, and that engine against values worked by
// hand.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <set>

#include "base/random.h"
#include "engines/harness.h"
#include "engines/registry.h"

namespace cnnbench::engines {
namespace {

using testing::ElementsAre;
using testing::FloatNear;

class Reference : public testing::Test {
 protected:
  std::unique_ptr<Engine> new_engine() { return make_engine({.record = &kReferenceEngine}, pool_); }

  // Runs one op on variables, and returns its first output or, if it has none, its first input.
  Floats evaluate(const Op& op, const std::vector<std::pair<Shape, Floats>>& operands,
                  size_t shown_input = 0) {
    Graph graph;
    std::vector<Value> inputs;
    inputs.reserve(operands.size());
    for (const auto& [shape, values] : operands) {
      inputs.push_back(graph.add_variable({.name = std::to_string(inputs.size())}, shape));
    }
    const std::vector<Value> outputs = graph.add_node(op, inputs);
    const Value shown = outputs.empty() ? inputs[shown_input] : outputs[0];
    graph.add_output(shown);
    const auto engine = new_engine();
    const auto program = engine->compile(graph);
    for (size_t i = 0; i < inputs.size(); ++i) {
      write_floats(*program, inputs[i], operands[i].second);
    }
    program->run_gradients({});
    return read_floats(graph, *program, shown);
  }

 private:
  ThreadPool pool_{1};
};

// Compares up to 40 elements of the gradient by one source with central differences.
void check_by_differences(const Experiment& experiment, Program& program, size_t source) {
  const Graph& graph = experiment.graph;
  const Value value = experiment.sources[source];
  experiment.feed(program);
  program.run_gradients({});
  const Floats gradient = read_floats(graph, program, experiment.gradients[source]);
  const Floats seed = read_floats(graph, program, *experiment.seed);
  const Floats start = read_floats(graph, program, value);
  const auto objective = [&](size_t index, float step) {
    Floats moved = start;
    moved[index] += step;
    write_floats(program, value, moved);
    program.run_gradients({});
    const Floats result = read_floats(graph, program, experiment.result);
    return std::inner_product(result.begin(), result.end(), seed.begin(), 0.0, std::plus<>(),
                              [](double a, double b) { return a * b; });
  };
  const double size = std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0) /
                                static_cast<double>(gradient.size()));
  Random random(source);
  for (size_t trial = 0; trial < std::min<size_t>(40, start.size()); ++trial) {
    const size_t index = start.size() <= 40 ? trial : random.below(std::ssize(start));
    // A long step may cross the kink of a ReLU or a maximum, and a short one drowns in rounding.
    double error = INFINITY;
    for (const float step : {0x1p-7F, 0x1p-10F, 0x1p-12F}) {
      const double slope = (objective(index, step) - objective(index, -step)) / (2 * step);
      error = std::min(error, std::abs(slope - gradient[index]));
      if (error <= 2e-3 * size) {
        break;
      }
    }
    ASSERT_LE(error, 2e-3 * size) << "source " << source << ", element " << index;
  }
}

TEST_F(Reference, GradientsMatchFiniteDifferences) {
  for (const Case& op_case : op_cases()) {
    if (op_case.differentiable && !op_case.large) {
      SCOPED_TRACE(op_case.name);
      const Experiment experiment(op_case);
      const auto engine = new_engine();
      const auto program = engine->compile(experiment.graph);
      for (size_t source = 0; source < experiment.sources.size(); ++source) {
        check_by_differences(experiment, *program, source);
      }
    }
  }
}

template <typename... Kinds>
void expect_all_met(const std::set<std::string_view>& met, const std::set<std::string_view>& differentiated,
                    const std::variant<Kinds...>* /*op*/) {
  const auto expect_met = [&]<typename Kind>(const Kind* /*kind*/) {
    EXPECT_TRUE(met.contains(Kind::kName)) << Kind::kName << " has no case";
    if constexpr (requires(Kind kind, Backward& backward) { kind.gradient(backward); }) {
      EXPECT_TRUE(differentiated.contains(Kind::kName))
          << Kind::kName << " has no case for finite differences";
    }
  };
  (expect_met(static_cast<const Kinds*>(nullptr)), ...);
}

TEST(OpCases, CoverEveryOpAndEveryGradientRule) {
  // Only passes make these three.
  std::set<std::string_view> met = {NormalizeFactors::kName, TakeExamples::kName, PutExamples::kName};
  std::set<std::string_view> differentiated;
  for (const Case& op_case : op_cases()) {
    const Experiment experiment(op_case);
    for (const Node& node : experiment.graph.nodes()) {
      const std::string_view kind = std::visit([](const auto& op) { return op.kName; }, node.op);
      met.insert(kind);
      if (op_case.differentiable && !op_case.large && node.phase == Phase::kForward) {
        differentiated.insert(kind);
      }
    }
  }
  expect_all_met(met, differentiated, static_cast<const Op*>(nullptr));
}

TEST_F(Reference, GivesTheKnownAnswers) {
  for (const Case& op_case : op_cases()) {
    if (!op_case.expected.empty()) {
      EXPECT_THAT(Experiment(op_case).outcome(*new_engine())[0],
                  testing::Pointwise(FloatNear(2e-6F), op_case.expected))
          << op_case.name;
    }
  }
}

TEST_F(Reference, ConvolutionPadsAfterFirst) {
  const Shape x{1, 2, 2, 1};
  EXPECT_THAT(evaluate(Conv{{.window = make_window(x, 2, 1, Padding::kSame)}},
                       {{x, {1, 2, 3, 4}}, {{2, 2, 1, 1}, {1, 10, 100, 1000}}}),
              ElementsAre(4321, 402, 43, 4));
}

TEST_F(Reference, MaxPoolIgnoresPadding) {
  const Shape x{1, 1, 3, 1};
  EXPECT_THAT(evaluate(MaxPool{make_window(x, 2, 2, Padding::kSame)}, {{x, {-3, -2, -5}}}),
              ElementsAre(-2, -5));
}

TEST_F(Reference, FlattenFollowsTheDataFormat) {
  EXPECT_THAT(evaluate(Flatten{DataFormat::kNchw}, {{{1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}}}),
              ElementsAre(1, 4, 2, 5, 3, 6));
}

// The engines share these ops' index arithmetic, so their agreement does not check it.
TEST_F(Reference, GenericOpsFollowNumPy) {
  const std::pair<Shape, Floats> x = {{2, 3}, {1, 2, 3, 4, 5, 6}};
  EXPECT_THAT(evaluate(Binary{Arithmetic::kSubtract}, {{{2, 1}, {10, 20}}, {{3}, {1, 2, 3}}}),
              ElementsAre(9, 8, 7, 19, 18, 17));
  EXPECT_THAT(evaluate(Binary{Arithmetic::kDivide}, {x, {{}, {2}}}), ElementsAre(0.5, 1, 1.5, 2, 2.5, 3));
  EXPECT_THAT(evaluate(Broadcast{{2, 2}}, {{{2, 1}, {1, 2}}}), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(evaluate(Transpose{{2, 0, 1}}, {{{1, 2, 3}, x.second}}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(evaluate(Reduce{.axes = {1}}, {x}), ElementsAre(6, 15));
  EXPECT_THAT(evaluate(Reduce{.kind = Reduce::Kind::kMeanSquare, .axes = {0}}, {x}),
              ElementsAre(8.5, 14.5, 22.5));
  EXPECT_THAT(evaluate(BatchMatMul{}, {{{2, 1, 3}, x.second}, {{2, 3, 1}, {1, 10, 100, 100, 10, 1}}}),
              ElementsAre(321, 456));
}

TEST_F(Reference, BatchNormUsesTheBiasedVarianceAndMovesTowardsTheUnbiased) {
  EXPECT_THAT(evaluate(BatchNorm{3}, {{{2, 1}, {1, 3}}, {{1}, {4}}, {{1}, {10}}}), ElementsAre(8, 12));
  EXPECT_THAT(evaluate(UpdateMovingStatistics{.decay = 0.75F, .samples = 2},
                       {{{1}, {0}}, {{1}, {4}}, {{1}, {2}}, {{1}, {1}}}, 1),
              ElementsAre(3.5F));
}

TEST_F(Reference, BatchNormGradientTakesDyBackThroughItsFunction) {
  const std::pair<Shape, Floats> x = {{3, 1}, {-1, 0, 1}};
  const auto dx = [&](const BatchNormGradient& op, const Floats& dy) {
    return evaluate(op, {{{3, 1}, dy}, x, {{1}, {2}}, {{1}, {0.5F}}, {{1}, {0}}, {{1}, {0.75F}}});
  };
  // The norm's outputs are -1.5, 0.5 and 2.5.
  EXPECT_EQ(dx({.epsilon = 0.25F, .function = LeakyRelu{0.25F}}, {8, 3, -5}),
            dx({.epsilon = 0.25F}, {2, 3, -5}));
}

TEST_F(Reference, MomentumIsNesterovsAfterUnscalingDecayAndClipping) {
  const Optimizer optimizer{
      .kind = OptimizerKind::kMomentum, .momentum = 0.5F, .weight_decay = 0.25F, .clip = 3};
  // The gradients become 2 and 3 (clipped from 11), and the velocities 3 and 4.
  EXPECT_THAT(
      evaluate(Update{optimizer}, {{{2}, {4, 4}}, {{2}, {2, 20}}, {{}, {0.1F}}, {{}, {2}}, {{2}, {2, 2}}}),
      ElementsAre(FloatNear(3.65F, 1e-6F), FloatNear(3.5F, 1e-6F)));
}

}  // namespace
}  // namespace cnnbench::engines
