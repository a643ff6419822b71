#include <array>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/format.h"
#include "cluster/collectives.h"
#include "training/updates/server_client.h"
#include "training/updates/summed_pass.h"
#include "training/updates/team.h"

namespace cnnbench {
namespace {

// The first replica talks to the servers, and passes on what they say.
class ServerUpdater final : public Updater {
 public:
  ServerUpdater(Trainer& trainer, Team team, ServerGroup servers, const UpdateRule& rule)
      : trainer_(trainer),
        team_(team),
        servers_(std::move(servers)),
        synchronous_(rule.synchronous),
        gradients_(trainer),
        pass_(gradients_, {.replicas = team.replicas}, {}, times_),
        newest_(gradients_.elements()),
        priming_(rule.lag == UpdateRule::Lag::kStaged) {
    if (priming_) {
      held_.emplace(gradients_.elements());
      stale_.emplace(gradients_.elements());
    }
  }

  void start() override {
    gradients_.read_weights(newest_);
    if (stale_) {
      gradients_.read_weights(*stale_);
    }
    if (team_.replicas->rank() == 0) {
      client_.emplace(trainer_, gradients_, servers_, synchronous_);
    }
    if (team_rank(team_) == 0) {
      client_->send_state();
    }
  }

  StepResult run_batch(const Batch& batch, int64_t index) override {
    if (stale_ && index == 0) {
      gradients_.write_weights(*stale_);
    }
    if (index + 1 < trainer_.step_graph().config.batches_per_step) {
      return trainer_.run_batch(batch, index);
    }
    // An update that may have to be skipped cannot leave before the pass has ended.
    const bool may_overflow = trainer_.step_graph().training->overflow.has_value();
    StepResult result = trainer_.run_batch(batch, index, [&] { compute(!priming_ && !may_overflow); });
    if (held_) {
      gradients_.trade_with(*held_, mean_divisor(), 1);
    }
    if (std::exchange(priming_, false)) {
      return result;
    }
    if (trainer_.is_inspected()) {
      gradients_.store();
      trainer_.show_gradients({.divisor = held_ ? 1 : mean_divisor(), .decay_count = held_ ? 0 : 1});
    }
    if (may_overflow) {
      result.skipped_update =
          vote_on_overflow(synchronous_ ? team_ : Team{.replicas = team_.replicas}, trainer_.overflowed());
    }
    const Stopwatch wait;
    if (may_overflow) {
      update_after_pass(result.skipped_update);
    }
    const int64_t next_step = share_answers();
    if (stale_) {
      stale_->swap(newest_);
    } else {
      gradients_.write_weights(newest_);
    }
    times_.waiting_seconds += wait.seconds();
    trainer_.end_step(result.skipped_update, next_step);
    if (client_ && !result.skipped_update) {
      client_->note_update();
    }
    return result;
  }

  bool is_priming() const override { return priming_; }

  void finish() override {
    gradients_.write_weights(newest_);
    if (team_rank(team_) == 0) {
      fetch_state();
      has_final_state_ = true;
    }
    if (client_) {
      client_->leave();
    }
  }

  void collect_state() override {
    if (!client_ || has_final_state_) {
      return;
    }
    try {
      fetch_state();
    } catch (const RunError&) {  // the job has failed, which the next step reports
      if (stale_) {
        gradients_.write_weights(newest_);
      }
      has_lost_slots_ = !client_->recover_state();
      has_final_state_ = true;
    }
  }

  bool has_lost_slots() const override { return has_lost_slots_; }

  void request_stop() override { wants_stop_ = true; }
  bool stop_requested() const override { return client_ && client_->stop_requested(); }

  std::string description() const override {
    return formatted("{} parameter server{} over {}", servers_.ranks.size(),
                     servers_.ranks.size() == 1 ? "" : "s", servers_.transport->description());
  }

 private:
  void fetch_state() {
    client_->fetch_state();
    if (!synchronous_) {
      trainer_.resume_at(client_->global_step(), trainer_.loss_scaler());
    }
  }

  int64_t workers() const { return team_size(team_) / team_.replicas->size(); }
  float mean_divisor() const { return trainer_.own_divisor() * static_cast<float>(team_.replicas->size()); }

  // Staged weights arrive in place of those that the pass has already read.
  const WeightCopy& arrivals() const { return stale_ ? *stale_ : newest_; }

  ServerRequest request() const {
    // Each worker's update is a step of its own, so those before it in the round have been counted.
    const int64_t turn = synchronous_ ? team_rank(team_) / team_.replicas->size() : 0;
    return {.next_global_step = trainer_.global_step() + workers(),
            .rate = trainer_.rate_at(trainer_.global_step() + turn),
            .divisor = held_ ? 1 : mean_divisor(),
            .kind = ServerRequest::Kind::kUpdate,
            .wants_stop = static_cast<uint8_t>(wants_stop_)};
  }

  void compute(bool updates) {
    const ServerRequest update = request();
    Progress summed;
    Progress held;
    held.reach(gradients_.elements().size());
    std::vector<Chore> chores;
    if (client_ && updates) {
      chores = held_ ? client_->update(update, held_->tensors(), held, arrivals().tensors(), false)
                     : client_->update(update, gradients_.tensors(), summed, arrivals().tensors(), true);
    }
    pass_.run(summed, std::move(chores), servers_.transport);
  }

  void update_after_pass(bool overflowed) {
    if (client_ && overflowed) {
      client_->skip(wants_stop_);
    } else if (client_) {
      const ServerRequest update = request();
      Progress all;
      all.reach(gradients_.elements().size());
      run_alongside(client_->update(update, gradients_.tensors(), all, arrivals().tensors(), true),
                    [&](const std::string& reason) { servers_.transport->fail(reason); });
    }
  }

  // Gives the other replicas the new weights, and returns the global step.
  int64_t share_answers() {
    broadcast(*team_.replicas, std::as_writable_bytes(arrivals().values()));
    if (synchronous_) {
      return trainer_.global_step() + workers();
    }
    std::array step = {client_ ? client_->global_step() : 0};
    broadcast(*team_.replicas, std::as_writable_bytes(std::span(step)));
    return step[0];
  }

  Trainer& trainer_;
  Team team_;
  ServerGroup servers_;
  bool synchronous_;
  Gradients gradients_;
  SummedPass pass_;
  std::optional<ServerClient> client_;
  WeightCopy newest_;
  // With staged variables: the weights of a step before those, and the gradients that leave in the next step.
  std::optional<WeightCopy> stale_;
  std::optional<WeightCopy> held_;
  bool priming_;
  bool wants_stop_ = false;
  bool has_final_state_ = false;
  bool has_lost_slots_ = false;
};

}  // namespace

std::unique_ptr<Updater> make_server_updater(Trainer& trainer, Team team, const ServerGroup& servers,
                                             const UpdateRule& rule) {
  return std::make_unique<ServerUpdater>(trainer, team, servers, rule);
}

}  // namespace cnnbench
