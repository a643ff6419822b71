// The cuda engine on the stand-in.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/random.h"
#include "engines/autotuner.h"
#include "engines/cuda/aligned_cases.h"
#include "engines/cuda/checks.h"
#include "engines/cuda/cuda_engine.h"
#include "engines/cuda/stand_in/stand_in.h"
#include "engines/cuda/transfers.h"
#include "engines/harness.h"
#include "graph/builder.h"
#include "graph/node_facts.h"
#include "graph/ops/rules.h"
#include "models/model.h"
#include "support/temporary_folder.h"
#include "training/self_check.h"

namespace cnnbench::engines::cuda {
namespace {

using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

std::unique_ptr<Engine> on_stand_in(const EngineConfig& config, ThreadPool& pool) {
  return make_cuda_engine(make_stand_in(), config, pool);
}

EngineConfig exact_config() { return each_arithmetic()[0]; }

TEST(CudaEngine, AgreesOnEveryOpCase) {
  for (const Case& each : op_cases()) {
    const auto configs = each.large ? std::vector{exact_config()} : each_arithmetic_and_library();
    EXPECT_THAT(check_case(each, configs, on_stand_in), IsEmpty());
  }
}

TEST(CudaEngine, AgreesWhereChannelsAreAligned) {
  for (const Case& each : aligned_cases()) {
    EXPECT_THAT(check_case(each, each_arithmetic_and_library(), on_stand_in), IsEmpty());
  }
}

TEST(CudaEngine, ChecksReachTheKernelsThatOnlyMeasurementPicks) {
  ThreadPool pool(1);
  const auto kernels = [&](const EngineConfig& config, const Case& source) {
    return on_stand_in(config, pool)->kernel_choices(Experiment(source).graph);
  };
  EXPECT_THAT(kernels(each_algorithm()[8], linear_residuals()),
              Each(Field(&KernelChoice::kernel, testing::EndsWith("0"))));
  EXPECT_THAT(check_case(linear_residuals(), {each_algorithm()[0], each_algorithm()[8]}, on_stand_in),
              IsEmpty());
  EXPECT_THAT(kernels(each_arithmetic_and_library()[6], aligned_cases()[0]),
              testing::Contains(testing::AllOf(Field(&KernelChoice::layer, HasSubstr("an add and a ReLU")),
                                               Field(&KernelChoice::kernel, "cudnn0"))));
}

TEST(CudaEngine, AgreesOnRandomConvolutions) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    const Case each = random_convolution(seed, seed % 2 == 0 ? 4 : 17);
    EXPECT_THAT(check_case(each, {exact_config(), each_arithmetic()[2 + seed / 2 % 2]}, on_stand_in),
                IsEmpty());
  }
}

TEST(CudaEngine, AgreesOnRandomWindowsAndTokenLayers) {
  for (uint64_t seed = 0; seed < 105; ++seed) {
    const std::vector configs = {exact_config(), each_arithmetic()[2 + seed % 2]};
    EXPECT_THAT(check_case(random_window_layer(seed, seed / 2 % 2 == 0 ? 4 : 17), configs, on_stand_in),
                IsEmpty());
    if (seed < 20) {
      EXPECT_THAT(check_case(random_token_layer(seed), configs, on_stand_in), IsEmpty());
    }
  }
}

TEST(CudaEngine, AgreesOnRandomNetworksWithRandomPasses) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::vector<EngineConfig> configs = {exact_config(), exact_config(), each_arithmetic()[2],
                                         each_arithmetic()[1 + seed % 3]};
    configs[2].disabled_passes = {"own0"};
    Random random(seed);
    for (const std::string_view pass : kCudaEngine.passes) {
      if (random.below(3) == 0) {
        configs[1].disabled_passes.emplace(pass);
        configs[3].disabled_passes.emplace(pass);
      }
    }
    EXPECT_THAT(check_case(aligned_network(seed, seed % 4 != 0), configs, on_stand_in), IsEmpty());
    configs.resize(2);
    EXPECT_THAT(check_case(random_network(seed, seed % 4 != 0), configs, on_stand_in), IsEmpty());
  }
}

TEST(CudaEngine, AgreesOnAWholeModel) {
  const models::Model& model = *models::find_model("imagenet", "lenet");
  EXPECT_THAT(check_model(model, {exact_config(), each_arithmetic()[2]}, on_stand_in), IsEmpty());
  EXPECT_EQ(convolutions_of(model).size(), 2);
}

TEST(CudaEngine, ChecksCanFail) {
  const auto in_bf16 = [](const EngineConfig& /*config*/, ThreadPool& pool) {
    return on_stand_in(each_arithmetic()[3], pool);
  };
  EXPECT_THAT(check_case(aligned_cases()[2], {exact_config()}, in_bf16), testing::Not(IsEmpty()));
  const models::Model model{
      .image_side = 8, .features = [](Builder& b, Value x) { return b.flatten(b.conv(x, {.channels = 8})); }};
  EXPECT_THAT(check_model(model, {exact_config()}, in_bf16), testing::Not(IsEmpty()));
}

TEST(CudaEngine, SplitsABatchThatCudnnCannotCount) {
  const auto on_small_device = [](const EngineConfig& config, ThreadPool& pool) {
    StandInOptions options;
    options.facts.most_conv_elements = 700;
    return make_cuda_engine(make_stand_in(options), config, pool);
  };
  for (const Case& each : {aligned_cases()[0], aligned_network(1, true), aligned_network(2, true)}) {
    EXPECT_THAT(check_case(each, {exact_config(), each_arithmetic()[2]}, on_small_device), IsEmpty());
  }
}

TEST(CudaEngine, PassesANanOn) {
  ThreadPool pool(1);
  for (const Case& each : op_cases()) {
    Experiment experiment(each);
    if (!each.large && each.passes_nan && !experiment.graph.inputs().empty()) {
      experiment.start.at(experiment.graph.inputs()[0]).values<float>()[0] = NAN;
      for (const EngineConfig& config : {exact_config(), each_arithmetic()[3]}) {
        EXPECT_THAT(experiment.outcome(*on_stand_in(config, pool))[0], testing::Contains(testing::IsNan()))
            << each.name;
      }
    }
  }
}

TEST(CudaEngine, PassesTheSelfCheckWithRoomToSpare) {
  ThreadPool pool(17);  // enough for the check's further network
  EngineRecord record = kCudaEngine;
  record.module.reset();
  record.make = on_stand_in;
  record.other_configs_to_check = nullptr;
  const std::vector graphs = {
      training::self_check_step(true).graph,
      training::build_step_graph(
          {.image_side = 4, .features = [](Builder& b, Value images) { return b.flatten(images); }},
          {.batch_size = 1, .classes = 3, .optimizer = {.kind = OptimizerKind::kAdam}})
          .graph};
  for (EngineConfig config : each_arithmetic()) {
    config.record = &record;
    config.gpu = 0;
    const training::SelfCheck check = training::check_engine(config, pool, graphs).value();
    EXPECT_LT(check.worst_error, check.tolerance / 3);
  }
}

TEST(CudaEngine, RefusesWhatTheDeviceLacks) {
  ThreadPool pool(1);
  StandInOptions turing;
  turing.facts.generation = 75;
  EXPECT_THAT([&] { make_cuda_engine(make_stand_in(turing), {.precision = Precision::kBf16}, pool); },
              ThrowsMessage<RunError>(HasSubstr("--precision=fp16")));
  EXPECT_THAT(make_cuda_engine(make_stand_in(turing), {}, pool)->description(),
              testing::Not(HasSubstr("TF32")));
  EXPECT_THAT(on_stand_in({}, pool)->description(),
              testing::AllOf(HasSubstr("TF32"), HasSubstr("unverified")));
}

TEST(CudaEngine, AllocatesWhatItSaysAndSharesItsVariables) {
  ThreadPool pool(1);
  const auto engine = on_stand_in(each_arithmetic()[2], pool);
  const training::StepGraph training = training::self_check_step(false);
  const training::StepGraph inference = training::self_check_step(true);
  const int64_t expected = *engine->free_device_bytes() - engine->bytes_needed(training.graph);
  const auto trainer = engine->compile(training.graph);
  EXPECT_EQ(engine->free_device_bytes(), expected);

  const auto evaluator = engine->compile(inference.graph);
  training::feed_self_check(inference, *evaluator, pool);
  const auto logits = [&] {
    evaluator->run_gradients({});
    return read_floats(inference.graph, *evaluator, inference.output);
  };
  training::feed_self_check(training, *trainer, pool);
  const Floats before = logits();
  trainer->run_step();
  const Floats after = logits();
  EXPECT_NE(after, before);
  const Value kernel = inference.graph.variables()[0].value;
  write_floats(*evaluator, kernel, read_floats(inference.graph, *evaluator, kernel));  // has all packed anew
  EXPECT_EQ(logits(), after);
}

TEST(CudaEngine, RefusesAKnownVariableOfAnotherShape) {
  const auto copying = [](int64_t size) {
    Graph graph;
    graph.add_output(graph.add(Copy{}, {graph.add_variable({.name = "bias"}, {size})}));
    return graph;
  };
  ThreadPool pool(1);
  const auto engine = on_stand_in(exact_config(), pool);
  engine->compile(copying(2));
  EXPECT_THAT([&] { engine->compile(copying(3)); },
              ThrowsMessage<GraphError>(HasSubstr("'bias' is float32[2]")));
}

TEST(CudaEngine, MeasuresEachLayerOnceAndKeepsTheFastest) {
  const TemporaryFolder folder;
  ThreadPool pool(1);
  EngineConfig config = each_arithmetic()[2];
  config.tuning_folder = folder.path();
  const Case source = aligned_cases()[0];
  const Graph graph = Experiment(source).graph;
  const auto first = on_stand_in(config, pool);
  EXPECT_THAT(first->kernel_choices(graph),
              Each(Field(&KernelChoice::kernel, testing::AnyOf("gemm1", "cudnn1", "own0"))));
  const Tuning tuning = first->tune(graph);
  EXPECT_EQ(tuning.measured.size(), first->kernel_choices(graph).size());
  add_to_kernel_cache(tuning.file, tuning.measured);

  const auto second = on_stand_in(config, pool);
  EXPECT_THAT(second->tune(graph).measured, IsEmpty());
  EXPECT_THAT(second->kernel_choices(graph),
              Each(testing::AllOf(Field(&KernelChoice::measured, true),
                                  Field(&KernelChoice::kernel, testing::AnyOf("gemm0", "cudnn0", "own0")))));
  EXPECT_THAT(check_case(source, {config}, on_stand_in), IsEmpty());
}

TEST(CudaEngine, PassesOverAFasterKernelWhoseResultsDiffer) {
  const TemporaryFolder folder;
  ThreadPool pool(1);
  EngineConfig config = each_arithmetic()[2];
  config.tuning_folder = folder.path();
  config.disabled_passes = {"gemm"};
  const Graph graph = Experiment(linear_residuals()).graph;
  for (int run = 0; run < 2; ++run) {
    const auto engine = make_cuda_engine(make_stand_in({.has_faulty_algorithm = true}), config, pool);
    const Tuning tuning = engine->tune(graph);
    add_to_kernel_cache(tuning.file, tuning.measured);
    EXPECT_THAT(tuning.trouble, HasSubstr("passed over cudnn0, which gave other results than cudnn1"));
    EXPECT_THAT(engine->kernel_choices(graph), Each(Field(&KernelChoice::kernel, "cudnn1")));
  }
  EXPECT_EQ(on_stand_in(config, pool)->tune(graph).trouble, "");
}

TEST(CudaProgram, AnnouncesEachGradientWhenItIsFinalAndTimesEachKernel) {
  ThreadPool pool(1);
  const auto engine = on_stand_in(exact_config(), pool);
  const training::StepGraph step = training::self_check_step(false);
  const auto program = engine->compile(step.graph);
  training::feed_self_check(step, *program, pool);
  std::map<Value, Floats> announced;
  program->run_gradients(
      [&](Value gradient) { announced[gradient] = read_floats(step.graph, *program, gradient); });

  double flops = 0;
  int updates = 0;
  program->observe([&](const KernelTime& kernel) {
    EXPECT_LT(kernel.start, kernel.end) << kernel.name;
    flops += kernel.flops;
    updates += kernel.phase == "apply" ? 1 : 0;
  });
  program->run_gradients({});
  for (const Value gradient : gradients_of_updates(step.graph)) {
    EXPECT_EQ(announced[gradient], read_floats(step.graph, *program, gradient));
  }
  program->run_apply();
  EXPECT_EQ(flops, step.graph.flops());
  EXPECT_EQ(updates, 1);
}

TEST(Transfers, CarryAnySizeThroughTwoBuffers) {
  ThreadPool pool(2);
  const auto device = make_stand_in();
  for (const int64_t chunk : {4096, 3 << 20}) {
    Transfers transfers(*device, pool, chunk);
    for (const int64_t bytes : {int64_t{4}, chunk, 2 * chunk, 3 * chunk + 4}) {
      std::vector<int32_t> sent(bytes / 4);
      std::iota(sent.begin(), sent.end(), bytes);
      std::vector<int32_t> received(sent.size());
      const Memory memory = device->allocate(bytes);
      transfers.upload(memory.get(), std::as_bytes(std::span(sent)));
      transfers.download(std::as_writable_bytes(std::span(received)), memory.get());
      EXPECT_TRUE(received == sent) << bytes;
    }
  }
}

TEST(CudaLink, SumsTheBucketsBeforeLookingForAnOverflow) {
  for (const int size : {1, 3}) {
    EXPECT_THAT(check_link(size, on_stand_in), IsEmpty());
  }
}

TEST(CudaLink, SumsBlocksAndGivesUpOnALostPeer) {
  std::atomic<bool> lost = false;
  const auto replica = [&](const ReplicaGroup& group) {
    ThreadPool pool(1);
    const auto engine = on_stand_in({}, pool);
    const auto link = engine->connect(group);
    Floats block(Piece::kMostElements + 5, static_cast<float>(1 + group.rank));
    const std::vector<std::span<const float>> blocks = {std::span(block).first(3), block};
    link->write_blocks(blocks, false);
    link->sum_blocks();
    link->read_block(1, block);
    EXPECT_THAT(block, Each(3));
    if (group.rank == 1) {
      lost = true;
    } else {
      EXPECT_THAT([&] { link->sum_blocks(); }, ThrowsMessage<RunError>(HasSubstr("peer is lost")));
      EXPECT_THROW(link->sum_blocks(), RunError);
    }
  };
  with_replicas(2, replica, [&] {
    if (lost) {
      throw RunError("a peer is lost");
    }
  });
}

}  // namespace
}  // namespace cnnbench::engines::cuda
