#include "training/checkpoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "formats/damage.h"
#include "support/events.h"
#include "support/temporary_folder.h"
#include "training/rig.h"
#include "training/weights.h"

namespace cnnbench::training {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

class Checkpoint : public testing::Test {
 protected:
  // Returns the note, if there is one.
  std::string restore(Rig& rig) const {
    const formats::BundleReader checkpoint(prefix_);
    const RestoredState state = restore_checkpoint(rig.built, checkpoint);
    rig.set_weights(state.weights);
    rig.replica.start(checkpoint_step(checkpoint), state.scaler);
    return state.note.value_or("");
  }

  TemporaryFolder folder_;
  std::filesystem::path prefix_ = folder_.path() / "model.ckpt-3";
};

TEST_F(Checkpoint, ContinuesEveryOptimizerExactly) {
  const graph::RateSchedule rate = graph::staircase_rate(0.01, 0.5, 2, 0);
  for (const graph::OptimizerKind kind : graph::kOptimizerKinds) {
    StepConfig config = kMomentum;
    config.optimizer.kind = kind;
    config.loss_scaling = {.scale = 4, .automatic = kind != graph::OptimizerKind::kSgd, .growth_steps = 2};
    Rig first(small_model(), config, rate);
    for (int step = 0; step < 3; ++step) {
      first.step();
    }
    save_checkpoint({&first.replica}, prefix_,
                    kind == graph::OptimizerKind::kAdam ? "replicated" : "parameter_server");
    Rig second(small_model(), config, rate);
    EXPECT_THAT(restore(second), IsEmpty());
    EXPECT_EQ(second.replica.global_step(), 3);
    for (int step = 0; step < 3; ++step) {
      EXPECT_EQ(second.step().loss, first.step().loss);
      EXPECT_EQ(second.replica.loss_scaler().scale, first.replica.loss_scaler().scale);
    }
  }
}

TEST_F(Checkpoint, HasTheOriginalsNames) {
  StepConfig config = kMomentum;
  config.optimizer.kind = graph::OptimizerKind::kAdam;
  Rig plain(small_model(), config);
  save_checkpoint({&plain.replica}, prefix_, "parameter_server");
  EXPECT_THAT(formats::BundleReader(prefix_).names(),
              IsSupersetOf({"global_step", "v/cg/conv0/conv2d/kernel/Adam_1",
                            "append_apply_gradient_ops/beta1_power"}));
  config.loss_scaling.automatic = true;
  Rig scaled(small_model(), config);
  save_checkpoint({&scaled.replica}, prefix_, "horovod");
  EXPECT_THAT(formats::BundleReader(prefix_).names(),
              IsSupersetOf({"loss_scale", "loss_scale_normal_steps", "v0/cg/conv1/batchnorm1/moving_mean",
                            "append_apply_gradient_ops/cond_if_grad_has_inf_nan/beta2_power"}));
  EXPECT_THAT(restore(plain), IsEmpty());
}

TEST_F(Checkpoint, SaysWhatDoesNotMatch) {
  Rig saved(small_model(), kMomentum);
  save_checkpoint({&saved.replica}, prefix_, "parameter_server");

  StepConfig config = kMomentum;
  config.optimizer.kind = graph::OptimizerKind::kRmsProp;
  Rig other_optimizer(small_model(), config);
  EXPECT_THAT(restore(other_optimizer), HasSubstr("kernel/RMSProp"));

  Rig wider(small_model(32), kMomentum);
  EXPECT_THAT([&] { restore(wider); }, formats::fails_saying("conv0/conv2d/kernel", "[3, 3, 3, 32]"));

  Rig shallower({.image_side = 8,
                 .features =
                     [](graph::Builder& b, graph::Value x) {
                       return b.flatten(b.conv_norm(x, {.channels = 16, .kernel = 3}, {}));
                     }},
                kMomentum);
  EXPECT_THAT([&] { restore(shallower); }, formats::fails_saying("another network", "no use for 8"));
}

TEST_F(Checkpoint, CarriesItsRecordAndSoDoesAWeightsFile) {
  const WeightsRecord record{.model = "caf\xE9 \"net\".txt",
                             .network_digest = "0123456789abcdef",
                             .dataset = "imagenet",
                             .data_format = graph::DataFormat::kNhwc,
                             .preprocessor = input::Preprocessor::kMlPerf,
                             .resize = input::ResizeMethod::kArea,
                             .classes = {"2", "10", "a\nb", "caf\u00E9", "\xFF"}};
  Rig rig(small_model(), kMomentum);
  for (const std::optional<WeightsRecord>& saved : {std::optional(record), std::optional<WeightsRecord>()}) {
    save_checkpoint({&rig.replica}, prefix_, "parameter_server", saved);
    EXPECT_EQ(checkpoint_record(formats::BundleReader(prefix_)), saved);
    EXPECT_THAT(restore(rig), IsEmpty());
    rig.save_weights(folder_.path() / "weights", saved);
    EXPECT_EQ(weights_file_record(folder_.path() / "weights"), saved);
  }
  EXPECT_THAT([&] { weights_file_record(prefix_); },
              formats::fails_saying("TensorFlow checkpoint", "--pretrain_dir"));
}

TEST(WeightsRecord, DamageIsAnErrorThatNamesTheFile) {
  const std::string sound = format_weights_record(
      {.model = "m", .dataset = "d", .data_format = graph::DataFormat::kNchw, .classes = {"a", "\xFF"}});
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = sound;
    text[random.below(std::ssize(text))] = static_cast<char>(random.below(128));
    try {
      parse_weights_record(text, "saved");
    } catch (const RunError& error) {
      EXPECT_THAT(error.what(), HasSubstr("'saved'"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_THAT([] { parse_weights_record(std::string(100000, '['), "saved"); },
              formats::fails_saying("'saved'"));
  EXPECT_EQ(parse_weights_record(R"({"later": 1,)" + sound.substr(1), "saved").model, "m");
}

// The sum of a gradient's elements, as TensorBoard is told it.
double summed_gradient(const StepConfig& config) {
  const TemporaryFolder folder;
  Rig rig(small_model(), config);
  rig.replica.request_histograms({.each_variable = true, .variable_update = "replicated"});
  rig.step();
  formats::EventFile(folder.path()).write(1, rig.replica.take_histograms());
  const std::string histogram = read_events(folder.path()).at("v0/cg/conv0/conv2d/kernel/gradients").at(1);
  return formats::load_little_endian<double>(
      histogram.substr(3 * 9 + 1));  // after three other doubles, and the tags
}

TEST(Histograms, ShowGradientsUnscaledAndWithTheirDecay) {
  const double plain = summed_gradient(kMomentum);
  StepConfig config = kMomentum;
  config.loss_scaling.scale = 128;
  config.batches_per_step = 2;
  EXPECT_NEAR(summed_gradient(config), plain, 1e-4);
  config.optimizer.weight_decay = 0;
  EXPECT_GT(std::abs(summed_gradient(config) - plain), 1e-3);
}

}  // namespace
}  // namespace cnnbench::training
