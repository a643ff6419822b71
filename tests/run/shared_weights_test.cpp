#include "run/shared_weights.h"

#include <gmock/gmock.h>

#include "training/rig.h"

namespace cnnbench {
namespace {

TEST(SharedWeights, OneFlippedBitFailsTheFinalCheckAndNamesItsReplica) {
  const RunConfig config{.model = small_model(),
                         .step = kMomentum,
                         .rate = constant_rate(1e-3),
                         .replicas = 3,
                         .update = {.kind = UpdateRule::Kind::kSum}};
  const Console console;
  const Job job(config.job, console);
  LogRelay relay(config.job, job, console);
  cnnbench::Run run{.config = config, .console = console, .job = job, .relay = relay};
  run.workload.plan(0, console);
  run.workload.open_inputs();
  run.workload.compile();
  set_weights(run, SavedWeights());
  Stage& stage = run.workload.main();
  stage.run_step([&] { return stage.input->next(); });
  EXPECT_NO_THROW(require_equal_weights(run));

  Trainer& last = *stage.trainers.back();
  const Value weights = last.step_graph().training->trainables.back().variable.value;
  std::as_writable_bytes(last.program().in_host_memory(weights)).front() ^= std::byte{1};
  EXPECT_THAT([&] { require_equal_weights(run); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("the weights of replica 2 differ")));
}

}  // namespace
}  // namespace cnnbench
