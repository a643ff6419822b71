#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/gradient_sum.h"
#include "training/trainer.h"
#include "training/updates/update_rule.h"

namespace cnnbench {

// The parameter servers, as a worker sees them.
struct ServerGroup {
  Transport* transport = nullptr;
  std::vector<int> ranks;
  // The workers that have a place to save the training, in order. None has unless the chief has. If the job
  // fails, the first of them that survives saves.
  std::vector<int> savers;
};

// The first of `ranks` that is among `survivors`.
std::optional<int> first_survivor(const std::vector<int>& ranks, const std::vector<int>& survivors);

// A bucket of gradients on its way out of the backward pass.
struct BucketTime {
  int64_t bytes = 0;
  double ready_seconds = 0;  // summed over the steps, each from the start of its last batch
};

// Since Updater::restart_clock().
struct UpdateTimes {
  double waiting_seconds = 0;  // for other replicas and for servers
  std::vector<BucketTime> buckets;
};

// Steps one replica together with the others. All replicas make the same calls, each on its own thread.
class Updater {
 public:
  virtual ~Updater() = default;

  // Once the weights are set.
  virtual void start() {}
  // `index` counts a step's batches. The last one ends with the update.
  virtual StepResult run_batch(const Batch& batch, int64_t index) = 0;
  // Whether the next step only fills a pipeline, and so is none.
  virtual bool is_priming() const { return false; }
  // After the last step of every worker. The chief's first replica then has the whole state.
  virtual void finish() {}

  // Only for the first replica of the worker that saves, between steps or after the job has failed: fetches
  // what other processes hold of the state.
  virtual void collect_state() {}
  // Whether that had to reset some of the optimizer's slots, because their server was lost.
  virtual bool has_lost_slots() const { return false; }
  // For workers that do not wait for each other: asks them all to stop, and tells whether anybody has.
  virtual void request_stop() {}
  virtual bool stop_requested() const { return false; }

  // What really runs.
  virtual std::string description() const = 0;
  const UpdateTimes& times() const { return times_; }
  void restart_clock() {
    times_.waiting_seconds = 0;
    for (BucketTime& bucket : times_.buckets) {
      bucket.ready_seconds = 0;
    }
  }

 protected:
  // Whether the gradients of any replica have overflowed, so that all skip the update and keep one loss
  // scale.
  bool vote_on_overflow(Team team, bool overflowed);

  UpdateTimes times_;
};

// Also for a trainer that only runs forward.
std::unique_ptr<Updater> make_own_updater(Trainer& trainer, Team team);
// `engine` is the trainer's.
std::unique_ptr<Updater> make_summing_updater(Trainer& trainer, Engine& engine, Team team,
                                              const UpdateRule& rule);
std::unique_ptr<Updater> make_server_updater(Trainer& trainer, Team team, const ServerGroup& servers,
                                             const UpdateRule& rule);

}  // namespace cnnbench
