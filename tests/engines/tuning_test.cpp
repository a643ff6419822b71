// Autotuning. Where a test looks at the winner, the speeds are made up, so that it does not depend on the
// machine.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "engines/autotuner.h"
#include "engines/cpu/autotuning.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/harness.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "support/temporary_folder.h"

namespace cnnbench::engines::cpu {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Times = std::vector<int>;  // of successive runs, of which the last repeats; empty: the kernel refuses

class ScriptedTrial final : public KernelTrial {
 public:
  explicit ScriptedTrial(Times times) : times_(std::move(times)) {}
  double run() override { return times_[std::min(runs_++, times_.size() - 1)]; }

 private:
  Times times_;
  size_t runs_ = 0;
};

// Its kernels are "a", "b" and so on.
TunableLayer scripted_layer(const std::vector<Times>& times) {
  TunableLayer layer{.name = "layer", .key = "key"};
  for (size_t kernel = 0; kernel < times.size(); ++kernel) {
    layer.kernels.emplace_back(1, static_cast<char>('a' + kernel));
  }
  layer.make_trial = [=](size_t kernel) {
    return times[kernel].empty() ? nullptr : std::make_unique<ScriptedTrial>(times[kernel]);
  };
  return layer;
}

Tuning tuned(const TunableLayer& layer, Autotuner::Rules rules = {.least_gain = 0.06}) {
  const TemporaryFolder folder;
  return Autotuner(folder.path() / "choices", rules).tune({&layer, 1});
}

std::string winner(const std::vector<Times>& times) {
  return tuned(scripted_layer(times)).measured.at("key");
}

TEST(Autotuner, TakesARivalOnlyIfItIsClearlyAndSteadilyFaster) {
  EXPECT_EQ(winner({{100}, {80}}), "b");
  EXPECT_EQ(winner({{100}, {300, 80}}), "b");
  EXPECT_EQ(winner({{100}, {98}}), "a");
  EXPECT_EQ(winner({{300, 300, 300, 100}, {120}}), "a");
  EXPECT_EQ(winner({{100}, {80}, {79}, {90}}), "c");
  EXPECT_EQ(winner({{}, {100}, {}, {98}}), "b");
}

TEST(Autotuner, StoresNothingAndSaysWhyIfALayerCannotBeTimed) {
  TunableLayer too_large = scripted_layer({{100}, {80}});
  too_large.make_trial = [](size_t /*kernel*/) -> std::unique_ptr<KernelTrial> {
    throw RunError("no memory");
  };
  for (const auto& [tuning, cause] :
       {std::pair{tuned(too_large), "no memory"},
        {tuned(scripted_layer({{}, {}})), "no kernel ran"},
        {tuned(scripted_layer({{100}, {80}}), {.budget_seconds = -1}), "the time for that ran out"}}) {
    EXPECT_THAT(tuning.measured, IsEmpty());
    EXPECT_THAT(tuning.trouble, HasSubstr(cause));
  }
}

Graph two_like_layers() {
  Graph graph;
  Builder b(graph, {});
  const Value x = graph.add_input({Shape{2, 8, 8, 16}});
  graph.add_output(b.conv(b.conv(x, {.channels = 16, .kernel = 3}), {.channels = 16, .kernel = 3}));
  return graph;
}

constexpr const char* kLayer = "conv 2x8x8x16 3x3x16x16 stride 1x1 padding 1+1x1+1 frozen";

TEST(Tuning, MeasuresEachDistinctLayerOnceForAllLaterRuns) {
  const TemporaryFolder folder;
  ThreadPool pool(2);
  const EngineConfig config{.tuning_folder = folder.path() / "new folder"};
  const Graph graph = two_like_layers();
  const auto first = make_engine(config, pool);
  EXPECT_THAT(first->kernel_choices(graph), ElementsAre(FieldsAre(kLayer, "winograd", false)));
  const Tuning tuning = first->tune(graph);
  ASSERT_EQ(tuning.measured.size(), 1);
  add_to_kernel_cache(tuning.file, {{tuning.measured.begin()->first, "onednn"}});

  const auto second = make_engine(config, pool);
  EXPECT_THAT(second->tune(graph).measured, IsEmpty());
  EXPECT_THAT(second->kernel_choices(graph), ElementsAre(FieldsAre(kLayer, "onednn", true)));
}

TEST(Tuning, MeasuresAgainIfTheCacheNamesAKernelThatCannotRunTheLayer) {
  const TemporaryFolder folder;
  ThreadPool pool(2);
  const EngineConfig config{.tuning_folder = folder.path()};
  const Graph graph = two_like_layers();
  const Tuning tuning = make_engine(config, pool)->tune(graph);
  for (const char* kernel : {"gemm", "unknown"}) {
    write_file(tuning.file, tuning.measured.begin()->first + "\t" + kernel + "\n\t\t\xff");
    const auto engine = make_engine(config, pool);
    EXPECT_THAT(engine->kernel_choices(graph), ElementsAre(FieldsAre(kLayer, "winograd", false)));
    EXPECT_EQ(engine->tune(graph).measured.size(), 1);
  }
}

// 29 images of 289 pixels would be enough for a trial.
TEST(Tuning, GivesStrassensMethodAnEvenNumberOfPixels) {
  class Inspector final : public Engine {
   public:
    std::string description() const override { return ""; }
    std::vector<std::string> passes() const override { return {}; }
    int64_t bytes_needed(const Graph& /*graph*/) const override { return 0; }
    std::unique_ptr<Program> compile(const CompileRequest& request) override {
      throw RunError(request.graph.shape(request.graph.outputs()[0]).to_string());
    }
  };
  Graph graph;
  Builder(graph, {}).conv(graph.add_input({Shape{64, 17, 17, 384}}), {.channels = 384});
  const TunableLayer layer =
      tunable_layer(graph, graph.nodes()[0], std::array{Algorithm::kStrassen, Algorithm::kGemm}, 2,
                    [](Algorithm /*algorithm*/) { return std::make_unique<Inspector>(); });
  EXPECT_EQ(tuned(layer).trouble, (Shape{30, 17, 17, 384}).to_string());
}

constexpr std::array kAlgorithms = {"onednn", "gemm", "winograd", "winograd_2x2"};

// Calls check(algorithm, outcome) for each that is a candidate for some layer. Any may win on some machine,
// also where the heuristic would never take it.
void with_each_candidate(const Experiment& experiment, Precision precision, ThreadPool& pool,
                         const std::function<void(const std::string&, const std::vector<Floats>&)>& check) {
  const TemporaryFolder folder;
  const EngineConfig config{.precision = precision, .tuning_folder = folder.path()};
  const Tuning tuning = make_engine(config, pool)->tune(experiment.graph);
  ASSERT_FALSE(tuning.measured.empty());
  for (const char* forced : kAlgorithms) {
    KernelChoices choices = tuning.measured;
    for (auto& [layer, algorithm] : choices) {
      algorithm = forced;
    }
    add_to_kernel_cache(tuning.file, choices);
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
    GTEST_SKIP() << "our own kernels do not run in bf16 on this CPU";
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
}  // namespace cnnbench::engines::cpu
