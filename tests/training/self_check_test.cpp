#include "training/self_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engines/cpu/overlap.h"
#include "engines/reference/ops.h"
#include "engines/registry.h"

namespace cnnbench {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// The cpu engine, after `spoil` has had the graph.
class FaultyEngine final : public Engine {
 public:
  FaultyEngine(ThreadPool& pool, std::function<void(Graph&)> spoil)
      : inner_(make_engine({}, pool)), spoil_(std::move(spoil)) {}

  std::string description() const override { return "faulty"; }
  std::vector<std::string> passes() const override { return inner_->passes(); }
  int64_t bytes_needed(const Graph& graph) const override { return inner_->bytes_needed(graph); }
  std::unique_ptr<Program> compile(const CompileRequest& request) override {
    Graph spoiled = request.graph;
    spoil_(spoiled);
    return inner_->compile({.graph = spoiled, .weights = request.weights, .objective = request.objective});
  }

 private:
  std::unique_ptr<Engine> inner_;
  std::function<void(Graph&)> spoil_;
};

TEST(SelfCheck, PassesOnTheCpuEngineWithRoomToSpare) {
  for (const int threads : {1, 2, 16, 33}) {
    ThreadPool pool(threads);
    const SelfCheck check = run_self_check([&] { return make_engine({}, pool); }, pool);
    EXPECT_GT(check.worst_error, 0);
    EXPECT_LT(check.worst_error, check.tolerance / 10);
  }
}

TEST(SelfCheck, PassesInBf16OnFewThreadsAndOnMany) {
  if (!cpu_has_bf16()) {
    GTEST_SKIP() << "this CPU has no bf16";
  }
  for (const int threads : {2, 33}) {
    ThreadPool pool(threads);
    const SelfCheck check = run_self_check([&] { return make_engine({.precision = Precision::kBf16}, pool); },
                                           pool, {.precision = Precision::kBf16});
    EXPECT_GT(check.worst_error, 1e-4);  // or it has computed in fp32
  }
}

template <typename Kind>
void expect_caught(const char* blamed, const std::function<void(Kind&)>& spoil) {
  ThreadPool pool(2);
  const auto spoil_nodes = [&](Graph& graph) {
    for (Node& node : graph.mutable_nodes()) {
      if (auto* op = std::get_if<Kind>(&node.op)) {
        spoil(*op);
      }
    }
  };
  const auto new_engine = [&] { return std::make_unique<FaultyEngine>(pool, spoil_nodes); };
  EXPECT_THAT([&] { run_self_check(new_engine, pool); }, ThrowsMessage<RunError>(HasSubstr(blamed)));
}

TEST(SelfCheck, CatchesASmallFaultInEachPartOfAStep) {
  expect_caught<Normalize>("the forward-only logits", [](Normalize& op) { op.epsilon = 0.02F; });
  expect_caught<BatchNorm>("the logits", [](BatchNorm& op) { op.epsilon = NAN; });
  expect_caught<L2Penalty>("the loss", [](L2Penalty& op) { op.weight_decay *= 1.05F; });
  expect_caught<BatchNormGradient>("the change of conv0", [](BatchNormGradient& op) { op.epsilon = 0.01F; });
  expect_caught<UpdateMovingStatistics>("moving_variance",
                                        [](UpdateMovingStatistics& op) { op.samples = 1; });
  expect_caught<Update>("the change of", [](Update& op) { op.optimizer.momentum = 0.89F; });
}

// Each as "kernel layer".
std::vector<std::string> kernels_reached(Precision precision) {
  ThreadPool pool(2);
  std::vector<std::string> reached;
  const auto list_kernels = [&](const Graph& graph) {
    for (const KernelChoice& choice : make_engine({}, pool)->kernel_choices(graph)) {
      reached.push_back(choice.kernel + " " + choice.layer);
    }
  };
  run_self_check([&] { return std::make_unique<FaultyEngine>(pool, list_kernels); }, pool,
                 {.precision = precision});
  return reached;
}

TEST(SelfCheck, ReachesEachOfWinogradsKernelGradientsThoughItSkipsWhatCouldTip) {
  const std::vector<std::string> reached = kernels_reached(Precision::kBf16);
  for (const char* wanted : {"winograd conv_kernel_gradient .* 3x3x[0-9x]+ stride 1x1",
                             "winograd conv_kernel_gradient .* 3x3x[0-9x]+ stride 2x2",
                             "winograd conv_kernel_gradient .* 5x5x", "winograd_2x2 conv_kernel_gradient"}) {
    EXPECT_THAT(reached, testing::Contains(testing::ContainsRegex(wanted)));
  }
}

TEST(SelfCheck, ReachesAConvolutionThatWritesItsNormOnAnyNumberOfThreads) {
  for (const int threads : {2, 16, 17, 64}) {
    ThreadPool pool(threads);
    bool reached = false;
    const auto find_norm = [&](const Graph& graph) {
      const auto fixed_rule = [&](const Node& node) { return cpu::candidates_for(graph, node, {}).at(0); };
      for (size_t index = 0; index < graph.nodes().size(); ++index) {
        reached |= graph.nodes()[index].is<BatchNorm>() &&
                   cpu::overlap_at(graph, index, threads, fixed_rule).written_later;
      }
    };
    run_self_check([&] { return std::make_unique<FaultyEngine>(pool, find_norm); }, pool);
    EXPECT_TRUE(reached) << threads << " threads";
  }
}

// How far the nearest positive runner-up of any window is below its maximum.
float closest_contest(const Window& window, const Shape& x, const std::vector<float>& values) {
  float closest = INFINITY;
  const int64_t channels = x.channels();
  for (int64_t i = 0; i < window.output_shape(x[0], channels).elements(); ++i) {
    std::vector<float> cells;
    reference::for_each_tap(window, i / channels, [&](int64_t /*tap*/, int64_t pixel) {
      cells.push_back(values[pixel * channels + i % channels]);
    });
    std::ranges::sort(cells, std::greater<>());
    closest = cells[1] > 0 ? std::min(closest, cells[0] - cells[1]) : closest;
  }
  return closest;
}

// Otherwise a correct engine that rounds differently, on another machine, could fail.
TEST(SelfCheck, NoReluOrMaxPoolIsCloseToTipping) {
  ThreadPool pool(2);
  StepGraph step = self_check_step(false);
  Graph& graph = step.graph;
  std::vector<Node> switches;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(switches),
                       [](const Node& node) { return node.is<Relu, MaxPool>(); });
  for (const Node& node : switches) {
    graph.add_output(node.inputs[0]);
  }
  const auto engine = make_engine({.record = &kReferenceEngine}, pool);
  const auto program = engine->compile(graph);
  feed_self_check(step, *program, pool);
  program->run_gradients({});

  ASSERT_FALSE(switches.empty());
  for (const Node& node : switches) {
    const Shape& shape = graph.shape(node.inputs[0]);
    std::vector<float> values(shape.elements());
    program->read(node.inputs[0], std::as_writable_bytes(std::span(values)));
    const auto* max_pool = std::get_if<MaxPool>(&node.op);
    const float margin =
        max_pool != nullptr
            ? closest_contest(max_pool->window, shape, values)
            : std::abs(std::ranges::min(values, {}, [](float value) { return std::abs(value); }));
    EXPECT_GT(margin, 1e-4);  // rounding moves these values by about 1e-5 at most
  }
}

}  // namespace
}  // namespace cnnbench
