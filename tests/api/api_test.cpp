#include <cnnbench/cnnbench.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <csignal>
#include <functional>
#include <numeric>
#include <utility>

#include "base/cpu_layout.h"
#include "support/temporary_folder.h"

namespace cnnbench::api {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

BenchmarkOptions short_run(std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {"--device=cpu", "--kernel_choice=fixed", "--num_intra_threads=1",
                               "--num_warmup_batches=1", "--num_batches=3"});
  return {.flags = flags, .quiet = true, .program = CNNBENCH_PROGRAM};
}

// It has every layer, and branches that cross.
Model tangle() {
  Model m("Tangled net", {.image_side = 12, .batch_size = 4, .learning_rate = 0.1});
  const Tensor a = m.relu(m.batch_norm(m.conv(m.images(), {.channels = 8, .kernel = 3, .kernel_width = 1})));
  const Tensor b = m.relu6(m.depthwise_conv(a));
  const Tensor c = m.add(a, m.drop_path(b, 0.9));
  const Tensor d = m.concat({m.local_response_norm(b), c, m.images()});
  const Tensor pooled = m.flatten(m.average_pool(m.max_pool(d), {.kernel = 3}));
  m.dense(m.dropout(m.concat({pooled, m.spatial_mean(c)}), 0.5), {.features = 1001});
  return m;
}

std::string mistake_in(const std::function<void(Model&)>& define) {
  try {
    Model m("net", {.image_side = 8});
    define(m);
    return "accepted: " + m.text();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

TEST(PublicModel, KnowsEachShapeAndWritesAModelFile) {
  Model m("net", {.image_side = 9, .batch_size = 2, .learning_rate = 0.5});
  const Tensor x = m.conv(m.images(), {.channels = 3, .kernel = 1, .kernel_width = 3, .bias = false});
  const Tensor y = m.max_pool(m.add(m.images(), x), {.kernel = 3, .stride = 2});
  EXPECT_EQ(std::tuple(y.height(), y.width(), y.channels()), std::tuple(4, 4, 3));
  const Tensor logits = m.dense(m.concat({y}), {.features = 5});
  EXPECT_EQ(std::tuple(logits.height(), logits.width(), logits.channels()), std::tuple(0, 0, 5));
  EXPECT_EQ(m.text(),
            "image_side 9\nbatch_size 2\nlearning_rate 0.5\n\nmark t0\n"
            "conv 3 1x3 stride=1 padding=same bias=false\n"
            "add\n  branch\n    from t0\n  branch\nend\n"
            "max_pool 3 stride=2 padding=valid\ndense 5 bias=true\n");
}

TEST(PublicModel, RefusesAWrongLayerAsItIsAdded) {
  EXPECT_THAT(
      mistake_in([](Model& m) { m.conv(m.images(), {}); }),
      AllOf(StartsWith("model 'net': layer 1 (conv 0"), HasSubstr("channels must be a whole number")));
  EXPECT_THAT(mistake_in([](Model& m) { m.max_pool(m.images(), {.kernel = 9}); }), HasSubstr("8x8 images"));
  EXPECT_THAT(mistake_in([](Model& m) { m.max_pool(m.flatten(m.images())); }), HasSubstr("it needs images"));
  EXPECT_THAT(mistake_in([](Model& m) { m.add(m.images(), m.max_pool(m.images())); }),
              HasSubstr("must agree"));
  EXPECT_THAT(mistake_in([](Model& m) { m.dropout(m.images(), NAN); }), HasSubstr("keep must be a number"));
  EXPECT_THAT(mistake_in([](Model& m) { m.concat({}); }), HasSubstr("it has no input"));
  EXPECT_THAT(mistake_in([](Model& m) { m.relu({}); }), HasSubstr("not from this model"));
  EXPECT_THAT(mistake_in([](Model& m) { m.relu(Model("other").images()); }),
              HasSubstr("not from this model"));
  EXPECT_THAT(mistake_in([](Model& m) { const Model taker = std::move(m); }), HasSubstr("moved from"));
  EXPECT_THAT(mistake_in([](Model&) { const Model m("two\nlines"); }), HasSubstr("cannot name a model"));
  EXPECT_THAT(mistake_in([](Model&) { const Model m("flat", {.image_side = 0}); }),
              StartsWith("model 'flat': image_side:"));
}

TEST(PublicModel, RefusesAnUnfinishedNetwork) {
  EXPECT_THAT(mistake_in([](Model& m) { m.relu(m.images()); }), HasSubstr("End it with dense()"));
  EXPECT_THAT(mistake_in([](Model& m) {
                m.relu(m.images());
                m.dense(m.images(), {.features = 2});
              }),
              HasSubstr("layer 1 (relu): nothing uses its output"));
}

TEST(PublicModel, GoesOnAfterARefusal) {
  EXPECT_THAT(mistake_in([](Model& m) {
                EXPECT_THROW(m.conv(m.images(), {.channels = 1, .kernel = 9, .padding = Padding::kValid}),
                             std::invalid_argument);
                m.dense(m.images(), {.features = 2});
              }),
              AllOf(StartsWith("accepted"), testing::Not(HasSubstr("conv"))));
}

TEST(PublicBenchmark, GivesTheProgramsOutputAndResultFile) {
  const TemporaryFolder folder;
  BenchmarkOptions options = short_run({"--json=" + (folder.path() / "result.json").string()});
  options.quiet = false;
  testing::internal::CaptureStdout();
  std::printf("before ");
  const Result result = benchmark(tangle(), options);
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              AllOf(StartsWith("before "), HasSubstr(" Tangled net\n"), HasSubstr("total images/sec: ")));
  EXPECT_EQ(read_file_if_present(folder.path() / "result.json"), result.json);
  EXPECT_THAT(result.json, HasSubstr("\"self_check\": {"));
  ASSERT_EQ(result.step_seconds.size(), 3);
  const double seconds = std::accumulate(result.step_seconds.begin(), result.step_seconds.end(), 0.0);
  EXPECT_THAT(result.images_per_second, AllOf(testing::Gt(0), testing::Le(12 / seconds)));
  EXPECT_GT(result.peak_memory_bytes, 0);
}

TEST(PublicBenchmark, TrainsLikeItsModelFileOnTheReferenceEngine) {
  const TemporaryFolder folder;
  const Result own = benchmark(tangle(), short_run());
  const Result reference = benchmark(
      short_run({"--engine=reference", "--model=" + folder.write("net", tangle().text()).string()}));
  ASSERT_EQ(own.losses.size(), 3);
  EXPECT_NE(own.losses.front(), own.losses.back());
  EXPECT_THAT(own.losses, testing::Pointwise(testing::DoubleNear(1e-4 * own.losses[0]), reference.losses));
}

TEST(PublicBenchmark, ThrowsWhatTheProgramWouldPrint) {
  const auto run = [](const std::string& flag) { return [flag] { benchmark(tangle(), short_run({flag})); }; };
  EXPECT_THAT(run("--batch_sise=2"), ThrowsMessage<std::invalid_argument>(HasSubstr("batch_size")));
  EXPECT_THAT(run("--model=lenet"), ThrowsMessage<std::invalid_argument>(HasSubstr("a second model")));
  EXPECT_THAT(run("--data_name=cifar10"),
              ThrowsMessage<std::invalid_argument>(StartsWith("model 'Tangled net': image_side")));
  EXPECT_THAT(run("--json=/dev/null/x"), ThrowsMessage<std::runtime_error>(HasSubstr("'/dev/null/x'")));
  EXPECT_THAT([] { benchmark(tangle(), short_run({"--init_learning_rate=1e15", "--strict"})); },
              ThrowsMessage<std::runtime_error>(HasSubstr("--strict makes that a failure")));
}

TEST(PublicBenchmark, SurvivesAProgramThatIsMissingOrDies) {
  const TemporaryFolder folder;
  const std::filesystem::path program = folder.path() / "program";
  const auto run = [&] { benchmark({.quiet = true, .program = program.string()}); };
  EXPECT_THAT(run, ThrowsMessage<std::runtime_error>(HasSubstr("BenchmarkOptions::program")));
  folder.write("program", "#!/bin/sh\necho last words\nkill -KILL $$\n");
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  EXPECT_THAT(run, ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("signal 9"), HasSubstr("last words"))));
}

TEST(PublicBenchmark, TimesNothingInADryRun) {
  const Result result = benchmark(tangle(), short_run({"--dry_run"}));
  EXPECT_TRUE(std::isnan(result.images_per_second));
  EXPECT_EQ(result.json, "");
}

TEST(PublicBenchmark, LeavesTheCallersProcessAsItWas) {
  const CpuList cpus = allowed_cpus();
  const auto old_child = std::signal(SIGCHLD, SIG_IGN);
  const auto old_pipe = std::signal(SIGPIPE, SIG_DFL);
  EXPECT_EQ(benchmark(tangle(), short_run({"--num_gpus=2"})).losses.size(), 3);
  EXPECT_EQ(std::signal(SIGCHLD, old_child), SIG_IGN);
  EXPECT_EQ(std::signal(SIGPIPE, old_pipe), SIG_DFL);
  EXPECT_EQ(allowed_cpus(), cpus);
}

}  // namespace
}  // namespace cnnbench::api
