#include "training/replica.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "graph/builder.h"
#include "support/temporary_folder.h"
#include "training/rig.h"

namespace cnnbench::training {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Replica, LearnsOneBatchByHeart) {
  Rig rig(small_model(), kMomentum);
  const float first = rig.step().loss;
  for (int step = 0; step < 30; ++step) {
    rig.step();
  }
  const StepResult last = rig.step();
  EXPECT_LT(last.loss, first / 4);
  EXPECT_EQ(last.scores.sums[0], 4);
  EXPECT_EQ(rig.replica.global_step(), 32);
}

TEST(Replica, TakesTheRateOfTheStepAndReportsTheLossBeforeTheUpdate) {
  Rig rig(small_model(), {.batch_size = 4, .classes = 5},
          graph::piecewise_rate(0, {{.first_step = 1, .rate = 0.01}}));
  const float first = rig.step().loss;
  EXPECT_EQ(rig.step().loss, first);
  EXPECT_LT(rig.step().loss, first);
}

TEST(Replica, DecayActsWhetherOrNotTheLossShowsIt) {
  const TemporaryFolder folder;
  StepConfig base_loss = kMomentum;
  base_loss.loss_includes_decay = false;
  Rig total(small_model(), kMomentum);
  Rig base(small_model(), base_loss);
  // Each kernel has 16 * 1 as its expected sum of squares, and the dense layer 5 * 0.8796^2.
  EXPECT_NEAR(total.step().loss - base.step().loss, 0.01 * (32 + 3.87) / 2, 0.02);
  total.save_weights(folder.path() / "total");
  base.save_weights(folder.path() / "base");
  EXPECT_EQ(read_file_if_present(folder.path() / "total"), read_file_if_present(folder.path() / "base"));
}

TEST(Replica, InitialWeightsDependOnTheSeedAndNotOnTheThreads) {
  const TemporaryFolder folder;
  const auto initial = [&](int threads, uint64_t seed) {
    Rig rig(small_model(96), kMomentum, graph::constant_rate(0), threads);
    rig.set_weights(drawn_weights(rig.built.graph, seed, rig.pool));
    rig.save_weights(folder.path() / "weights");
    return read_file_if_present(folder.path() / "weights");
  };
  EXPECT_TRUE(initial(1, 7) == initial(5, 7));
  EXPECT_FALSE(initial(1, 7) == initial(1, 8));
}

TEST(Replica, GoesOnExactlyFromSavedWeightsWhichServeOtherRunsToo) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "weights";
  Rig first(small_model(), kMomentum);
  first.step();
  first.save_weights(file);
  Rig second(small_model(), kMomentum);
  second.load_weights(file);
  for (int step = 0; step < 2; ++step) {
    EXPECT_EQ(second.step().loss, first.step().loss);
  }

  Rig forward(small_model(), {.batch_size = 4, .classes = 5, .forward_only = true});
  forward.load_weights(file);
  forward.save_weights(file);  // now without slots
  second.load_weights(file);
  EXPECT_TRUE(std::isfinite(second.step().loss));
}

TEST(Replica, NamesAMissingUnknownOrMisshapenTensor) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "weights";
  Rig rig(small_model(), kMomentum);
  const auto expect_blamed = [&](const formats::TensorDeclaration& only, const char* blamed) {
    formats::write_safetensors(file, std::span(&only, 1),
                               [](size_t /*index*/, std::span<std::byte> /*bytes*/) {});
    EXPECT_THAT([&] { rig.load_weights(file); }, ThrowsMessage<RunError>(HasSubstr(blamed)));
  };
  expect_blamed({"conv0/conv2d/kernel", {Shape{3, 3, 3, 16}}}, "conv0/batchnorm0/gamma");
  expect_blamed({"conv0/conv2d/kernel", {Shape{16, 3, 3, 3}}}, "conv0/conv2d/kernel");
  expect_blamed({"conv9/conv2d/kernel", {Shape{1}}}, "conv9/conv2d/kernel");
}

std::vector<float> losses_of(Rig&& rig, int steps) {
  std::vector<float> losses(steps);
  std::ranges::generate(losses, [&] { return rig.step().loss; });
  return losses;
}

TEST(Replica, AutomaticScalingSkipsAnOverflowAndGrowsAfterCleanSteps) {
  StepConfig config = kMomentum;
  config.loss_scaling = {.scale = 64, .automatic = true, .growth_steps = 2};
  const models::Model model{.image_side = 4,
                            .features = [](graph::Builder& b, graph::Value x) { return b.flatten(x); }};
  Rig rig(model, config);
  const auto step_on = [&](const std::vector<float>& images) {
    return rig.replica.run(batch_of(images, rig.labels), 0);
  };
  EXPECT_TRUE(step_on(std::vector<float>(rig.images.size(), INFINITY)).skipped_update);
  EXPECT_EQ(rig.replica.loss_scaler().scale, 32);
  for (const float loss : losses_of(Rig(model, kMomentum), 3)) {
    EXPECT_EQ(step_on(rig.images).loss, loss);
  }
  EXPECT_THAT(rig.replica.loss_scaler(), testing::FieldsAre(64, 1));
  EXPECT_EQ(rig.replica.global_step(), 4);
}

TEST(Replica, DropoutChangesEachStepAndRepeatsEachRun) {
  const models::Model model{.image_side = 8, .features = [](graph::Builder& b, graph::Value x) {
                              return b.dropout(b.flatten(x), 0.5F);
                            }};
  const std::vector<float> losses = losses_of(Rig(model, kMomentum, graph::constant_rate(0)), 2);
  EXPECT_NE(losses[0], losses[1]);
  EXPECT_EQ(losses_of(Rig(model, kMomentum, graph::constant_rate(0), 1), 2), losses);
  const std::vector<float> without =
      losses_of(Rig(model, {.batch_size = 4, .classes = 5, .dropout = false}, graph::constant_rate(0)), 2);
  EXPECT_EQ(without[0], without[1]);
}

TEST(Replica, CanLeaveBiasesOutOfTheDecay) {
  const models::Model model{.image_side = 2, .features = [](graph::Builder& b, graph::Value x) {
                              return b.dense_linear(b.flatten(x), {.features = 5, .initial_bias = 2});
                            }};
  StepConfig spared = kMomentum;
  spared.decays_only_weights = true;
  EXPECT_NEAR(Rig(model, kMomentum).step().loss - Rig(model, spared).step().loss, 0.01 * 5 * 4 / 2, 1e-5);
}

Scores scores_of(const std::vector<float>& logits, const std::vector<int32_t>& labels, int64_t padding = 0) {
  input::Batch batch = batch_of({}, labels);
  batch.padding = padding;
  return Classification({}, 0).scorer().score(logits, batch);
}

TEST(StepResult, PaddingNeitherShowsNorHidesADeadNetwork) {
  const StepResult padding{.scores = scores_of({1, 2}, {0}, 1)};
  EXPECT_FALSE(combine(std::vector{padding, padding}).scores.all_dead());
  EXPECT_TRUE(
      combine(std::vector<StepResult>{padding, {.scores = scores_of({1, 1}, {0})}}).scores.all_dead());
}

TEST(Classification, TiesGoToTheLowerClassAndDeadOrNonFiniteRowsAreMisses) {
  const std::vector<float> logits = {2, 2, 1, 0, 0, 0,  //
                                     2, 2, 1, 0, 0, 0,  //
                                     1, 0, 0, 0, 0, 0,  //
                                     5, 4, 3, 2, 1, 0,  //
                                     5, 4, 3, 2, 1, 0,  //
                                     9, 0, 0, 0, 0, NAN};
  using testing::_;
  using Sums = decltype(Scores::sums);
  const Scores scores = scores_of(logits, {0, 1, 5, 4, 5, 0});
  EXPECT_THAT(scores, testing::FieldsAre(6, Sums{1, 3}, false, 0, _, _, 0));
  EXPECT_FALSE(scores.all_outputs_equal());
  EXPECT_THAT(scores_of({3, 3, 7, 7}, {0, 1}), testing::FieldsAre(2, Sums{}, true, 2, _, _, 0));
  EXPECT_TRUE(scores_of({3, 7, 3, 7}, {0, 1}).all_outputs_equal());
}

}  // namespace
}  // namespace cnnbench::training
