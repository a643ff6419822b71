#include "run/stage.h"

#include <utility>

#include "base/clock.h"
#include "base/random.h"
#include "training/updates/team.h"

namespace cnnbench {

Stage::Stage(const RunConfig& config, Replicas& replicas, const StepConfig& step_config,
             InputChoice input_choice)
    : step(step_config),
      choice(std::move(input_choice)),
      shape{.examples = step.batch_size * replicas.size(),
            .side = config.model.image_side,
            .classes = step.classes},
      config_(config),
      replicas_(replicas),
      replica_steps_(replicas.size()) {}

void Stage::compile(const Job& job) {
  replicas_.each([&](int replica) {
    const auto seed = static_cast<uint64_t>(config_.setup.seed);
    const int rank = team_rank(replicas_.team(replica));
    ReplicaStep& own = replica_steps_[replica];
    own.trainer = std::make_unique<Trainer>(replicas_.engine(replica), build_step_graph(config_.model, step),
                                            config_.rate, rank == 0 ? seed : Random(seed).fork(rank).bits());
    own.updater = make_updater(replica, job);
  });
  for (const ReplicaStep& own : replica_steps_) {
    trainers.push_back(own.trainer.get());
  }
  trainer = trainers.front();
}

std::unique_ptr<Updater> Stage::make_updater(int replica, const Job& job) {
  Trainer& own = *replica_steps_[replica].trainer;
  const Team team = replicas_.team(replica);
  const UpdateRule& rule = config_.update;
  if (step.forward_only || rule.kind == UpdateRule::Kind::kOwn) {
    return make_own_updater(own, team);
  }
  return rule.kind == UpdateRule::Kind::kServers
             ? make_server_updater(own, team, job.servers(), rule)
             : make_summing_updater(own, replicas_.engine(replica), team, rule);
}

StepResult Stage::run_step(const NextBatch& next) {
  const bool priming = updater(0).is_priming();
  std::vector<StepResult> parts(step.batches_per_step * replicas_.size());
  double input_wait_seconds = 0;
  for (int64_t index = 0; index < step.batches_per_step; ++index) {
    replicas_.check_job();  // an evaluation, or a step of many batches, may exchange nothing for long
    const Stopwatch wait;
    const Batch batch = next();
    input_wait_seconds += wait.seconds();
    replicas_.each([&](int replica) {
      const Stopwatch busy;
      parts[index * replicas_.size() + replica] =
          updater(replica).run_batch(batch.part(replica, replicas_.size()), index);
      replica_steps_[replica].busy_seconds += busy.seconds();
    });
  }
  count_own_seconds(input_wait_seconds);
  return priming ? run_step(next) : combine(parts);
}

void Stage::count_own_seconds(double input_wait_seconds) {
  for (int replica = 0; replica < replicas_.size(); ++replica) {
    ReplicaStep& own = replica_steps_[replica];
    const double total = compute_seconds(replica);
    own.own_seconds.add(total - std::exchange(own.counted_seconds, total) + input_wait_seconds);
  }
}

std::vector<Trainer*> Stage::towers() const {
  return has_independent_weights() ? trainers : std::vector{trainer};
}

double Stage::compute_seconds(int replica) const {
  const ReplicaStep& own = replica_steps_[replica];
  return own.busy_seconds - own.updater->times().waiting_seconds;
}

void Stage::restart_clocks() {
  for (ReplicaStep& own : replica_steps_) {
    own.busy_seconds = own.counted_seconds = 0;
    own.own_seconds = {};
    own.updater->restart_clock();
  }
}

}  // namespace cnnbench
