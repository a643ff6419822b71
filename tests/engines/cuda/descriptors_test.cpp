// Every model's calls against cuDNN and cuBLASLt themselves, as far as those work without a GPU.

#include "engines/cuda/nvidia/descriptors.h"

#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/stand_in/stand_in.h"
#include "engines/harness.h"
#include "models/model.h"
#include "training/step_graph.h"

namespace cnnbench::engines::cuda {
namespace {

TEST(Descriptors, TheLibrariesAcceptThoseOfEveryModel) {
  std::set<std::string> seen;
  const auto describe_to_library = [&](const Problem& problem) {
    if (seen.insert(describe(problem)).second) {
      if (const auto* conv = std::get_if<ConvProblem>(&problem)) {
        EXPECT_NO_THROW(ConvDescriptors{*conv}) << describe(problem);
      } else if (const auto* norm = std::get_if<NormProblem>(&problem)) {
        EXPECT_NO_THROW(NormDescriptors{*norm}) << describe(problem);
      } else {
        EXPECT_NO_THROW(MatmulDescriptors{std::get<MatmulProblem>(problem)}) << describe(problem);
      }
    }
    return stand_in_algorithms(problem);
  };
  for (const models::Model& model : models::all_models()) {
    for (const auto& [precision, batch] : {std::pair(Precision::kFp32, 32), std::pair(Precision::kFp16, 1024),
                                           std::pair(Precision::kBf16, 1)}) {
      const Target target{
          .device = {.processors = 132}, .precision = precision, .algorithms = describe_to_library};
      make_plan(
          optimize(training::build_step_graph(model, {.batch_size = batch, .classes = 1001}).graph, target),
          target);
    }
  }
  EXPECT_GT(seen.size(), 3000);
}

TEST(Descriptors, TheLibrariesAcceptGroupsDilationAndBatches) {
  int general = 0;
  int batched = 0;
  const auto describe_to_library = [&](const Problem& problem) {
    if (const auto* conv = std::get_if<ConvProblem>(&problem)) {
      EXPECT_NO_THROW(ConvDescriptors{*conv}) << describe(problem);
      general += conv->groups > 1 && conv->down.dilation > 1 ? 1 : 0;
    } else if (const auto* product = std::get_if<MatmulProblem>(&problem)) {
      EXPECT_NO_THROW(MatmulDescriptors{*product}) << describe(problem);
      batched += product->batch > 1 ? 1 : 0;
    }
    return stand_in_algorithms(problem);
  };
  for (uint64_t seed = 0; seed < 140; ++seed) {
    const Target target{.device = {.processors = 132},
                        .precision = static_cast<Precision>(seed % 3),
                        .algorithms = describe_to_library};
    make_plan(optimize(Experiment(random_window_layer(seed)).graph, target), target);
    make_plan(optimize(Experiment(random_token_layer(seed % 20)).graph, target), target);
  }
  EXPECT_GT(general, 0);
  EXPECT_GT(batched, 0);
}

TEST(Descriptors, CudnnObjectsToAnOutputThatNeedsUnevenPadding) {
  const Axis same{.input = 8, .output = 4, .size = 3, .stride = 2};
  EXPECT_THROW(
      ConvDescriptors({.batch = 1, .in_channels = 8, .out_channels = 8, .down = same, .across = same}),
      RunError);
}

}  // namespace
}  // namespace cnnbench::engines::cuda
