// The cpu engine's generic ops at the edges of their inputs, which the random op cases do not reach.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engines/harness.h"
#include "engines/registry.h"

namespace cnnbench::engines {
namespace {

std::vector<Floats> outcome_on(const EngineRecord& record, const Experiment& experiment) {
  ThreadPool pool(2);
  return experiment.outcome(*make_engine({.record = &record}, pool));
}

// The bound is relative for each element, so a tiny result must be as accurate as a large one.
TEST(GenericOps, EveryFunctionAndDerivativeIsAccurateFarFromZero) {
  const Floats xs = {-1e30F, -1e4F, -200, -104, -80, -30, -10, -3,  -1e-3F, -1e-20F, 1e-20F, 1e-3F,
                     0.5F,   3,     10,   17,   30,  80,  104, 200, 1e4F,   1e30F,   NAN};
  // These add 1 to a small term, or take it from one, so only their absolute error is small.
  const std::vector<UnaryFunction> cancelling = {Elu{}, Gelu{}, HardSigmoid{}, HardSwish{}, Softplus{}};
  for (int index = 0; index < UnaryFunction::kCount; ++index) {
    const Unary op{UnaryFunction::at(index)};
    const float floor = std::ranges::count(cancelling, op.function) > 0 ? 1e-6F : 1e-37F;
    Experiment experiment(
        {.build = [&](Graph& graph) { return graph.add(op, {graph.add_input({Shape{std::ssize(xs)}})}); }});
    std::ranges::copy(xs, experiment.start.at(experiment.sources[0]).values<float>().begin());
    const std::vector<Floats> expected = outcome_on(kReferenceEngine, experiment);
    for_each_instruction_set([&] {
      const std::vector<Floats> got = outcome_on(kCpuEngine, experiment);
      for (const size_t tensor : {0, 1}) {
        for (size_t i = 0; i < xs.size(); ++i) {
          const float wanted = expected[tensor][i];
          const float limit = std::isfinite(wanted) ? 4e-6F * std::abs(wanted) + floor : 0;
          EXPECT_THAT(got[tensor][i], testing::NanSensitiveFloatNear(wanted, limit))
              << op.name() << (tensor == 0 ? "" : "'") << " of " << xs[i];
        }
      }
    });
  }
}

TEST(GenericOps, AnIndexOutsideTheTableGivesNanAndNoGradient) {
  Experiment experiment({.build = [](Graph& graph) {
    const Value table = graph.add_input({Shape{2, 1}});
    return graph.add(Gather{}, {table, graph.add_input({Shape{4}, ElementType::kInt32})});
  }});
  const std::vector<Value>& inputs = experiment.graph.inputs();
  std::ranges::copy(Floats{10, 20}, experiment.start.at(inputs[0]).values<float>().begin());
  std::ranges::copy(std::vector{1, -1, 2, 1}, experiment.start.at(inputs[1]).values<int32_t>().begin());
  std::ranges::copy(Floats{1, 2, 4, 8}, experiment.start.at(inputs[2]).values<float>().begin());
  for (const EngineRecord* record : {&kReferenceEngine, &kCpuEngine}) {
    const std::vector<Floats> got = outcome_on(*record, experiment);
    EXPECT_THAT(got[0], testing::ElementsAre(20, testing::IsNan(), testing::IsNan(), 20));
    EXPECT_THAT(got[1], testing::ElementsAre(0, 9));
  }
}

}  // namespace
}  // namespace cnnbench::engines
