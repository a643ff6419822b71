#include "run/step_loop.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <thread>

#include "cluster/collectives.h"
#include "cluster/join.h"
#include "run/shared_weights.h"
#include "training/exchange/parameter_server.h"
#include "training/rig.h"

namespace {
std::atomic<int> threads_started = 0;
}  // namespace

// Every thread of this program, and of its libraries, starts here.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                              void* argument) noexcept {
  static const auto create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  ++threads_started;
  return create(thread, attributes, body, argument);
}

namespace cnnbench::run {
namespace {

using testing::ElementsAre;

// Serves slices of one batch in turn.
class Slices : public input::BatchSource {
 public:
  Slices(input::Batch whole, int64_t examples)
      : whole_(std::move(whole)), parts_(whole_.examples / examples) {}
  input::Batch next() override { return whole_.part(served_++ % parts_, parts_); }

 private:
  input::Batch whole_;
  int64_t parts_;
  int64_t served_ = 0;
};

// A started loop on a network without batch norm, whose gradients do not depend on how a batch is cut up. All
// steps see the same four examples.
struct LoopRig {
  explicit LoopRig(const training::StepConfig& step, int replicas = 1,
                   const training::UpdateRule& update = {})
      : devices({.threads = 2 * replicas, .threads_given = true, .replicas = replicas}, job) {
    const models::Model model{.image_side = 4, .features = [](graph::Builder& b, graph::Value x) {
                                return b.flatten(b.conv_bias(x, {.channels = 5}));
                              }};
    Random(3).fill_truncated_normal(images, 0, 1);
    const auto open = [this](int64_t examples) {
      return std::make_unique<Slices>(training::batch_of(images, labels), examples);
    };
    loop.plan({.task = std::make_shared<training::Classification>(model, step.classes),
               .step = step,
               .input = {.bytes_needed = [](int64_t /*examples*/) { return 0; }, .open = open},
               .learning_rate = graph::constant_rate(0.1),
               .update = update});
    fit_loops(std::array{&loop}, HostCopies::kNone, console);
    loop.open_input();
    start_from({}, loop, console);
  }

  std::vector<float> images = std::vector<float>(192);
  std::vector<int32_t> labels = {0, 1, 2, 3};
  report::Console console;
  JobConfig alone;
  Job job{alone, console};
  Devices devices;
  StepLoop loop{devices, job};
};

training::StepConfig cut_up(int64_t batch_size, int64_t batches_per_step) {
  training::StepConfig step = training::kMomentum;
  step.batch_size = batch_size;
  step.batches_per_step = batches_per_step;
  step.loss_scaling.scale = 128;
  return step;
}

TEST(StepLoop, AccumulatedBatchesAndReplicasStepLikeOneLargeBatch) {
  LoopRig whole(training::kMomentum);
  LoopRig accumulating(cut_up(2, 2));
  LoopRig both(cut_up(1, 2), 2, {.kind = training::UpdateRule::Kind::kMean});
  for (int step = 0; step < 4; ++step) {
    const training::StepResult expected = whole.loop.step().result;
    for (LoopRig* rig : {&accumulating, &both}) {
      const training::StepResult got = rig->loop.step().result;
      EXPECT_NEAR(got.loss, expected.loss, 1e-5);
      EXPECT_EQ(got.scores.sums, expected.scores.sums);
      EXPECT_EQ(got.scores.examples, 4);
      EXPECT_EQ(rig->loop.replica().global_step(), step + 1);
    }
  }
}

TEST(StepLoop, RecordsEachStepSinceItsClocksRestartedAndNestsItsTimes) {
  LoopRig rig(training::kMomentum);
  rig.loop.step();
  rig.loop.restart_clocks();
  const measure::TimedStep first = rig.loop.step();
  const measure::TimedStep second = rig.loop.step();
  EXPECT_EQ(first.number, 1);
  EXPECT_EQ(second.number, 2);
  const measure::Timings timings = rig.loop.timings();
  EXPECT_THAT(timings.losses, ElementsAre(first.result.loss, second.result.loss));
  EXPECT_THAT(timings.step_seconds, ElementsAre(first.seconds, second.seconds));
  EXPECT_LE(timings.input_wait_seconds + rig.loop.compute_seconds(0), first.seconds + second.seconds);
  EXPECT_LE(first.seconds + second.seconds, timings.seconds);
}

TEST(StepLoop, CountsNoStepForThePrimingPassOfStagedVariables) {
  training::StepConfig step = cut_up(2, 1);
  step.decay_count = 0;
  LoopRig rig(step, 2,
              {.kind = training::UpdateRule::Kind::kMean, .lag = training::UpdateRule::Lag::kStaged});
  EXPECT_EQ(rig.loop.step().result.scores.examples, 4);
  EXPECT_EQ(rig.loop.replica().global_step(), 1);
}

TEST(StepLoop, StartsNoThreadInAStep) {
  for (const training::UpdateRule::Kind kind :
       {training::UpdateRule::Kind::kOwn, training::UpdateRule::Kind::kSum}) {
    const int before = threads_started;
    LoopRig rig(cut_up(1, 2), 2, {.kind = kind});
    const int ready = threads_started;
    ASSERT_GT(ready, before) << "the count does not see threads";
    rig.loop.step();
    rig.loop.step();
    EXPECT_EQ(threads_started, ready);
  }
}

TEST(ServerExchange, StartsNoThreadInAStepAndLearnsWhatALoneReplicaDoes) {
  const graph::Optimizer momentum = training::kMomentum.optimizer;
  const graph::Optimizer adamw{.kind = graph::OptimizerKind::kAdamW, .epsilon = 0.1F, .decoupled_decay = 5};
  for (const auto& [automatic_scale, optimizer] :
       {std::pair(false, momentum), {true, momentum}, {false, adamw}}) {
    const auto everyone = cluster::make_local_group({"worker", "ps 0", "ps 1"});
    const auto own = cluster::make_local_group({"replica"});
    std::vector<std::jthread> servers;
    for (const int rank : {1, 2}) {
      servers.emplace_back([&transport = *everyone[rank]] {
        ThreadPool pool(1);
        training::serve_parameters(
            training::parse_server_share(cluster::receive_text(transport, 0), "worker"),
            *engines::make_engine({}, pool), transport, {0}, {}, [] { return false; });
      });
    }
    training::StepConfig config = training::kMomentum;
    config.optimizer = optimizer;
    config.loss_scaling.automatic = automatic_scale;
    training::Rig lone(training::small_model(), config);
    config.decay_count = 0;
    training::Rig served(training::small_model(), config, graph::constant_rate(0.01), 2,
                         {.rule = {.kind = training::UpdateRule::Kind::kServers},
                          .team = {.replicas = own[0].get()},
                          .servers = {.transport = everyone[0].get(), .ranks = {1, 2}}});
    served.replica.start(0, {});
    const int ready = threads_started;
    for (int step = 0; step < 3; ++step) {
      EXPECT_NEAR(served.step().loss, lone.step().loss, 1e-4);
    }
    EXPECT_EQ(threads_started, ready);
    served.replica.finish();
  }
}

TEST(SharedWeights, OneFlippedBitFailsTheFinalCheckAndNamesItsReplica) {
  LoopRig rig(cut_up(1, 1), 4, {.kind = training::UpdateRule::Kind::kSum});
  rig.loop.step();
  EXPECT_NO_THROW(require_equal_weights(rig.loop));

  const graph::Value weights = rig.loop.step_graph().training->trainables.back().variable.value;
  std::as_writable_bytes(rig.loop.replica(2).program().in_host_memory(weights)).front() ^= std::byte{1};
  EXPECT_THAT([&] { require_equal_weights(rig.loop); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("the weights of replica 2 differ")));
}

}  // namespace
}  // namespace cnnbench::run
