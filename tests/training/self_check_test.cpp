#include "training/self_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "engines/cpu/overlap.h"
#include "engines/reference/ops.h"
#include "engines/registry.h"

namespace cnnbench {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;
using testing::ThrowsMessage;

using GraphEdit = std::function<void(Graph&)>;

// The cpu engine, after `edit` has had the graph.
class EditedEngine final : public Engine {
 public:
  static inline GraphEdit edit;  // a record's `make` can capture nothing

  EditedEngine(EngineConfig config, ThreadPool& pool) {
    config.record = &kCpuEngine;
    inner_ = make_engine(config, pool);
  }

  std::string description() const override { return "edited"; }
  std::vector<std::string> passes() const override { return inner_->passes(); }
  int64_t bytes_needed(const Graph& graph) const override { return inner_->bytes_needed(graph); }
  std::unique_ptr<Program> compile(const CompileRequest& request) override {
    Graph edited = request.graph;
    edit(edited);
    std::unique_ptr<Program> program = request.with_weights(inner_->compile(edited));
    program->observe([](const KernelTime& kernel) { kernels_run.emplace(kernel.name); });
    return program;
  }

  static inline std::set<std::string> kernels_run;

 private:
  std::unique_ptr<Engine> inner_;
};

void check_edited(GraphEdit edit, std::span<const Graph> graphs = {}, int threads = 2) {
  EngineRecord record = kCpuEngine;
  record.make = [](const EngineConfig& config, ThreadPool& pool) -> std::unique_ptr<Engine> {
    return std::make_unique<EditedEngine>(config, pool);
  };
  EditedEngine::edit = std::move(edit);
  EditedEngine::kernels_run.clear();
  ThreadPool pool(threads);
  check_engine({.record = &record}, pool, graphs);
}

template <typename Kind>
GraphEdit spoiling(const std::function<void(Kind&)>& spoil) {
  return [=](Graph& graph) {
    for (Node& node : graph.mutable_nodes()) {
      if (auto* op = std::get_if<Kind>(&node.op)) {
        spoil(*op);
      }
    }
  };
}

template <typename Kind>
void expect_caught(const char* blamed, const std::function<void(Kind&)>& spoil,
                   std::span<const Graph> graphs = {}) {
  EXPECT_THAT([&] { check_edited(spoiling(spoil), graphs); }, ThrowsMessage<RunError>(HasSubstr(blamed)));
}

// What a run passes to the check.
std::vector<Graph> run_of(
    StepConfig config,
    Value (*features)(Builder&, Value) = [](Builder& b, Value images) { return b.flatten(images); }) {
  config.batch_size = 1;
  config.classes = 3;
  return {build_step_graph({.image_side = 4, .features = features}, config).graph};
}

TEST(SelfCheck, PassesOnTheCpuEngineWithRoomToSpare) {
  for (const int threads : {1, 2, 16, 33}) {
    ThreadPool pool(threads);
    const SelfCheck check = check_engine({}, pool).value();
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
    const SelfCheck check = check_engine({.precision = Precision::kBf16}, pool).value();
    EXPECT_GT(check.worst_error, 1e-4);  // or it has computed in fp32
    EXPECT_LT(check.worst_error, check.tolerance / 2);
  }
}

TEST(SelfCheck, RunsOnlyTheModesOfTheRunEachWithItsOwnPasses) {
  const auto kernels_for = [](const std::vector<Graph>& graphs) {
    check_edited([](Graph& /*graph*/) {}, graphs);
    return EditedEngine::kernels_run;
  };
  const auto infers = testing::IsSupersetOf({"take_examples", "conv+scale+shift+relu"});
  const auto trains = Contains("update");
  std::vector<Graph> graphs = run_of({.forward_only = true});
  EXPECT_THAT(kernels_for(graphs), testing::AllOf(infers, Not(trains)));
  EXPECT_THAT(kernels_for(run_of({})), testing::AllOf(trains, Not(Contains("take_examples"))));
  graphs.push_back(run_of({}).front());
  EXPECT_THAT(kernels_for(graphs), testing::AllOf(infers, trains));
}

TEST(SelfCheck, UsesTheRunsOptimizer) {
  const std::function spoil_adam = [](AdamRate& op) { op.beta1 = 0.5F; };
  expect_caught("the change of", spoil_adam, run_of({.optimizer = {.kind = OptimizerKind::kAdam}}));
  EXPECT_NO_THROW(check_edited(spoiling(spoil_adam), run_of({})));
}

// The check's own networks have neither of these ops.
Value silu_of_layer_norm(Builder& b, Value images) {
  const Value gamma = b.variable({.name = "gamma"}, {3});
  const Value beta = b.variable({.name = "beta"}, {3});
  const Value x = b.conv(images, {.channels = 3});
  return b.flatten(b.apply(Unary{Silu{}}, {b.apply(LayerNorm{1e-5F}, {x, gamma, beta})}));
}

TEST(SelfCheck, CoversTheOpsThatOnlyTheRunsNetworkHas) {
  const auto inference = run_of({.forward_only = true}, silu_of_layer_norm);
  expect_caught<LayerNorm>("the op layer_norm", [](LayerNorm& op) { op.epsilon = 0.02F; }, inference);

  // Training has the parts that a composite op expands into.
  std::set<std::string_view> run_alone;
  check_edited(
      [&](const Graph& graph) {
        if (graph.nodes().size() == 1) {
          run_alone.insert(op_name(graph.nodes().front().op));
        }
      },
      run_of({}, silu_of_layer_norm));
  EXPECT_THAT(run_alone, testing::IsSupersetOf({"silu", "silu_gradient", "rsqrt", "reduce_mean"}));
  EXPECT_THAT(run_alone, Not(Contains("conv")));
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

// In 16 bits, the gradients of a network that has ReLUs are not compared.
TEST(SelfCheck, ReachesEachOfWinogradsWeightGradientsInANetworkWithoutRelus) {
  ThreadPool pool(2);
  std::vector<std::string> reached;
  check_edited([&](const Graph& graph) {
    if (std::ranges::none_of(graph.nodes(), [](const Node& node) { return node.is<Relu>(); })) {
      for (const KernelChoice& choice : make_engine({}, pool)->kernel_choices(graph)) {
        reached.push_back(choice.kernel + " " + choice.layer);
      }
    }
  });
  for (const char* wanted : {"winograd conv_kernel_gradient .* 3x3x[0-9x]+ stride 1x1",
                             "winograd conv_kernel_gradient .* 3x3x[0-9x]+ stride 2x2",
                             "winograd conv_kernel_gradient .* 5x5x", "winograd_2x2 conv_kernel_gradient"}) {
    EXPECT_THAT(reached, Contains(testing::ContainsRegex(wanted)));
  }
}

TEST(SelfCheck, ReachesAConvolutionThatWritesItsNormOnAnyNumberOfThreads) {
  for (const int threads : {2, 16, 17, 64}) {
    bool reached = false;
    const auto find_norm = [&](const Graph& graph) {
      const auto heuristic = [&](const Node& node) { return cpu::candidates_for(graph, node, {}).at(0); };
      for (size_t index = 0; index < graph.nodes().size(); ++index) {
        reached |= graph.nodes()[index].is<BatchNorm>() &&
                   cpu::overlap_at(graph, index, threads, heuristic).written_later;
      }
    };
    check_edited(find_norm, run_of({}), threads);
    EXPECT_TRUE(reached) << threads << " threads";
  }
}

TEST(SelfCheck, AddsTheLibrarysKernelsOnlyWhereAutotuningMayPickThem) {
  const std::vector<EngineConfig> engines =
      engines_to_check({.disabled_passes = {"in_place"}, .tuning_folder = "kernels"});
  ASSERT_THAT(engines, SizeIs(2));
  EXPECT_THAT(engines[0].disabled_passes, ElementsAre("in_place"));
  EXPECT_THAT(engines[1].disabled_passes, ElementsAre("gemm", "in_place", "winograd"));
  EXPECT_THAT(engines[1].disabled_passes, testing::IsSubsetOf(kCpuEngine.passes));
  EXPECT_TRUE(engines[0].tuning_folder.empty() && engines[1].tuning_folder.empty());

  EXPECT_THAT(engines_to_check({}), SizeIs(1));
  EXPECT_THAT(engines_to_check({.disabled_passes = {"gemm", "winograd"}, .tuning_folder = "k"}), SizeIs(1));
}

TEST(SelfCheck, CoversBothLibrariesOfAGpuAndPlainFp32) {
  const std::vector<EngineConfig> engines =
      engines_to_check({.record = &kCudaEngine, .precision = Precision::kFp16, .tuning_folder = "k"});
  ASSERT_THAT(engines, SizeIs(3));
  EXPECT_THAT(engines[1].disabled_passes, ElementsAre("gemm", "own0"));
  EXPECT_EQ(engines[1].precision, Precision::kFp16);
  EXPECT_TRUE(engines[2].precision == Precision::kFp32 && !engines[2].gpu_options.tf32);
}

TEST(SelfCheck, ReportsTheWorseErrorWithRoomToSpare) {
  ThreadPool pool(2);
  const auto error = [&](const EngineConfig& config) {
    return check_engine(config, pool).value().worst_error;
  };
  const SelfCheck both = check_engine({.tuning_folder = "kernels"}, pool).value();
  EXPECT_EQ(both.worst_error, std::max(error({}), error({.disabled_passes = {"gemm", "winograd"}})));
  EXPECT_LT(both.worst_error, both.tolerance / 10);
  EXPECT_FALSE(check_engine({.record = &kReferenceEngine}, pool));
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
TEST(SelfCheck, NoReluOrMaxPoolIsCloseToFlipping) {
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
