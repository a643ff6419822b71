// An engine that only infers, added with nothing but this file: its class and its record.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <memory>
#include <utility>

#include "base/error.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "run/benchmark.h"
#include "training/task.h"

namespace cnnbench::run {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// It has neither phase of training, and like an inference runtime it takes its weights only when it compiles.
class ToyProgram final : public engines::Program {
 public:
  ToyProgram(std::unique_ptr<engines::Program> inner, std::vector<graph::Value> inputs)
      : inner_(std::move(inner)), inputs_(std::move(inputs)) {}

  void write(graph::Value value, std::span<const std::byte> bytes) override {
    EXPECT_THAT(inputs_, testing::Contains(value));
    inner_->write(value, bytes);
  }
  void read(graph::Value value, std::span<std::byte> bytes) override { inner_->read(value, bytes); }
  void run_step() override { inner_->run_step(); }
  void observe(engines::KernelObserver observer) override { inner_->observe(std::move(observer)); }

 private:
  std::unique_ptr<engines::Program> inner_;
  std::vector<graph::Value> inputs_;
};

// It borrows the reference engine's arithmetic. With `Faulty`, its batch norms have a wrong epsilon.
template <bool Faulty>
class ToyEngine final : public engines::Engine {
 public:
  explicit ToyEngine(ThreadPool& pool)
      : inner_(engines::make_engine({.record = &engines::kReferenceEngine}, pool)) {}

  std::string description() const override { return "toy"; }
  std::vector<std::string> passes() const override { return {}; }
  // The self-check must do without its network that has this op.
  bool supports(const graph::Node& node) const override {
    return !node.is<graph::LocalResponseNorm>() && inner_->supports(node);
  }
  int64_t bytes_needed(const graph::Graph& graph) const override { return inner_->bytes_needed(graph); }
  std::unique_ptr<engines::Program> compile(const engines::CompileRequest& request) override {
    EXPECT_FALSE(request.objective);
    graph::Graph graph =
        graph::expand_unsupported(request.graph, [&](const graph::Node& node) { return supports(node); });
    for (graph::Node& node : graph.mutable_nodes()) {
      if (auto* norm = std::get_if<graph::Normalize>(&node.op); norm != nullptr && Faulty) {
        norm->epsilon = 0.02F;
      }
    }
    return std::make_unique<ToyProgram>(request.with_weights(inner_->compile(graph)), graph.inputs());
  }

 private:
  std::unique_ptr<engines::Engine> inner_;
};

constexpr engines::Precision kToyPrecisions[] = {engines::Precision::kFp32};

template <bool Faulty>
constexpr engines::EngineRecord kToyEngine{.name = "toy",
                                           .choice = "toy",
                                           .cpu_precisions = kToyPrecisions,
                                           .trains = false,
                                           .make = [](const engines::EngineConfig& /*config*/,
                                                      ThreadPool& pool) -> std::unique_ptr<engines::Engine> {
                                             return std::make_unique<ToyEngine<Faulty>>(pool);
                                           }};

Outcome run_toy(measure::Mode mode, const engines::EngineConfig& engine) {
  const auto features = [](graph::Builder& b, graph::Value images) {
    return b.spatial_mean(b.relu(b.conv_norm(images, {.channels = 4}, {})));
  };
  const models::Model model{.image_side = 8, .features = features};
  const RunConfig config{
      .setup =
          {.mode = mode, .batch_size = 2, .global_batch_size = 2, .timed_steps = 3, .training_examples = 100},
      .model = model,
      .task = std::make_shared<training::Classification>(model, 5),
      .step = {.batch_size = 2, .classes = 5, .forward_only = mode == measure::Mode::kForwardOnly},
      .rate = graph::constant_rate(0.1),
      .engine = engine,
      .evaluation = {.is_due = [](int64_t /*step*/) { return false; }}};
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(std::tmpfile(), std::fclose);
  return run_benchmark(config, report::Console(log.get(), log.get()));
}

TEST(ToyEngine, PassesItsSelfCheckAndRunsForwardPasses) {
  const Outcome outcome = run_toy(measure::Mode::kForwardOnly, {.record = &kToyEngine<false>});
  EXPECT_FALSE(outcome.failed);
  EXPECT_TRUE(outcome.result.self_check);
  EXPECT_TRUE(outcome.result.has_steps());
  EXPECT_EQ(outcome.result.engine.description, "toy");
}

TEST(ToyEngine, FailsItsSelfCheckWithAPlantedFault) {
  EXPECT_THAT(
      [] { run_toy(measure::Mode::kForwardOnly, {.record = &kToyEngine<true>}); },
      ThrowsMessage<RunError>(AllOf(HasSubstr("self-check failed: engine toy"), HasSubstr("logits"))));
}

TEST(ToyEngine, IsRefusedForWhatItsRecordDenies) {
  const engines::EngineRecord* toy = &kToyEngine<false>;
  EXPECT_THAT([&] { run_toy(measure::Mode::kTraining, {.record = toy}); },
              ThrowsMessage<UsageError>(
                  AllOf(HasSubstr("--engine=toy only runs inference"), HasSubstr("--forward_only"))));
  EXPECT_THAT(
      [&] { run_toy(measure::Mode::kForwardOnly, {.record = toy, .precision = engines::Precision::kBf16}); },
      ThrowsMessage<UsageError>(HasSubstr("no such arithmetic on a CPU. Give --precision=fp32.")));
  EXPECT_THAT([&] { run_toy(measure::Mode::kForwardOnly, {.record = toy, .gpu = 0}); },
              ThrowsMessage<UsageError>(HasSubstr("runs only on the CPU. Give --device=cpu.")));
}

}  // namespace
}  // namespace cnnbench::run
