// Choosing kernels. Speeds are made up here, so that no test depends on the machine's.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "base/files.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/cpu/tuning/chooser.h"
#include "engines/harness.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "support/temporary_folder.h"

namespace cnnbench::cpu {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using Times = std::vector<int>;  // microseconds of successive runs; the last repeats

class ScriptedProgram final : public Program {
 public:
  explicit ScriptedProgram(Times times) : times_(std::move(times)) {}

  void write(Value /*value*/, std::span<const std::byte> /*bytes*/) override {}
  void read(Value /*value*/, std::span<std::byte> /*bytes*/) override {}
  void run_apply() override {}
  void observe(KernelObserver observer) override { observer_ = std::move(observer); }
  void run_gradients(const GradientReady& /*on_ready*/) override {
    if (observer_) {
      const std::chrono::microseconds time(times_[std::min(runs_++, times_.size() - 1)]);
      observer_({.flops = 1, .end = std::chrono::steady_clock::time_point(time)});
    }
  }

 private:
  Times times_;
  size_t runs_ = 0;
  KernelObserver observer_;
};

class ScriptedEngine : public Engine {
 public:
  explicit ScriptedEngine(Times times) : times_(std::move(times)) {}

  std::string description() const override { return "scripted"; }
  std::vector<std::string> passes() const override { return {}; }
  int64_t bytes_needed(const Graph& /*graph*/) const override { return 0; }
  std::unique_ptr<Program> compile(const CompileRequest& /*request*/) override {
    return std::make_unique<ScriptedProgram>(times_);
  }

 private:
  Times times_;
};

EngineFor scripted(const Times& winograd, const Times& onednn) {
  return [=](Algorithm algorithm) {
    return std::make_unique<ScriptedEngine>(algorithm == Algorithm::kWinograd ? winograd : onednn);
  };
}

Graph two_like_layers() {
  Graph graph;
  Builder b(graph, {});
  const Value x = graph.add_input({Shape{2, 8, 8, 16}});
  graph.add_output(b.conv(b.conv(x, {.channels = 16, .kernel = 3}), {.channels = 16, .kernel = 3}));
  return graph;
}

std::string winner(const Times& winograd, const Times& onednn) {
  const TemporaryFolder folder;
  const Graph graph = two_like_layers();
  Chooser chooser({}, folder.path() / "choices");
  chooser.measure(graph, 2, scripted(winograd, onednn));
  return std::string(algorithm_name(chooser.choose(graph, graph.nodes()[0])));
}

TEST(Tuning, TakesARivalOnlyIfItIsClearlyAndSteadilyFaster) {
  EXPECT_EQ(winner({100}, {80}), "onednn");
  EXPECT_EQ(winner({100}, {300, 80}), "onednn");
  EXPECT_EQ(winner({100}, {98}), "winograd");
  EXPECT_EQ(winner({300, 300, 300, 100}, {120}), "winograd");
}

TEST(Tuning, MeasuresEachDistinctLayerOnceForAllLaterRuns) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "new folder" / "choices";
  const Graph graph = two_like_layers();
  const char* layer = "conv 2x8x8x16 3x3x16x16 stride 1x1 padding 1+1x1+1 frozen";
  Chooser first({}, file);
  EXPECT_THAT(first.list(graph), ElementsAre(FieldsAre(layer, "winograd", false)));
  const Tuning tuning = first.measure(graph, 2, scripted({100}, {50}));
  EXPECT_EQ(tuning.measured.size(), 1);
  add_choices(tuning.file, tuning.measured);

  Chooser second({}, file);
  EXPECT_EQ(second.measure(graph, 2, scripted({50}, {100})).measured.size(), 0);
  EXPECT_THAT(second.list(graph), ElementsAre(FieldsAre(layer, "onednn", true)));
}

TEST(Tuning, NeverTakesAKernelThatCannotRunTheLayerFromTheFile) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "choices";
  const Graph graph = two_like_layers();
  add_choices(file, Chooser({}, file).measure(graph, 2, scripted({100}, {50})).measured);
  write_file(file, read_choices(file).begin()->first + "\tgemm\n\t\t\xff");
  EXPECT_EQ(Chooser({}, file).choose(graph, graph.nodes()[0]), Algorithm::kWinograd);
}

constexpr std::array kAlgorithms = {"onednn", "gemm", "winograd", "winograd_2x2"};

// Calls check(algorithm, outcome) for each that is a candidate for some layer. Any may win on some machine,
// also where the fixed rule would never take it.
void with_each_candidate(const Experiment& experiment, Precision precision, ThreadPool& pool,
                         const std::function<void(const std::string&, const std::vector<Floats>&)>& check) {
  const TemporaryFolder folder;
  const EngineConfig config{.precision = precision, .tuning_folder = folder.path()};
  const Tuning tuning = make_engine(config, pool)->tune(experiment.graph);
  ASSERT_FALSE(tuning.measured.empty());
  for (const char* forced : kAlgorithms) {
    Choices choices = tuning.measured;
    for (auto& [layer, algorithm] : choices) {
      algorithm = forced;
    }
    add_choices(tuning.file, choices);
    const auto engine = make_engine(config, pool);
    if (std::ranges::any_of(engine->kernel_choices(experiment.graph), &KernelChoice::measured)) {
      check(forced, experiment.outcome(*engine));
    }
  }
}

TEST(Tuning, EveryCandidateAgreesWithTheReference) {
  ThreadPool pool(3);
  std::map<std::string, int> runs;
  for (uint64_t seed = 0; seed < 90; ++seed) {
    const Experiment experiment(seed < 30 ? random_convolution(seed, 12) : random_winograd_convolution(seed));
    const std::vector<Floats> expected =
        experiment.outcome(*make_engine({.record = &kReferenceEngine}, pool));
    for_each_instruction_set([&] {
      with_each_candidate(experiment, Precision::kFp32, pool, [&](const std::string& name, const auto& got) {
        ++runs[std::string(simd::instruction_set()) + " " + name];
        for (size_t index = 0; index < got.size(); ++index) {
          EXPECT_LE(worst_error(got[index], expected[index], 0.3), 1e-4) << seed << " by " << name;
        }
      });
    });
  }
  for_each_instruction_set([&] {
    for (const char* name : kAlgorithms) {
      EXPECT_GT(runs[std::string(simd::instruction_set()) + " " + name], 5) << name;
    }
  });
}

// Errors in the result and in the input's gradient go on through the network, so they get the tighter bound.
TEST(Tuning, EveryCandidateRoundsLittleInBf16) {
  if (!cpu_has_bf16() || !simd::multiplies_pairs()) {
    GTEST_SKIP() << "our own products do not run in bf16 on this CPU";
  }
  constexpr std::array kBounds = {0.006, 0.006, 0.025};
  ThreadPool pool(3);
  std::map<std::string, int> runs;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    const Experiment experiment(random_winograd_convolution(seed));
    const std::vector<Floats> expected =
        experiment.outcome(*make_engine({.record = &kReferenceEngine}, pool));
    with_each_candidate(experiment, Precision::kBf16, pool, [&](const std::string& name, const auto& got) {
      ++runs[name];
      for (size_t index = 0; index < kBounds.size(); ++index) {
        EXPECT_LE(mean_error(got[index], expected[index], 0.3), kBounds.at(index))
            << seed << " by " << name << ", tensor " << index;
      }
    });
  }
  for (const char* name : kAlgorithms) {
    EXPECT_GT(runs[name], 10) << name;
  }
}

}  // namespace
}  // namespace cnnbench::cpu
