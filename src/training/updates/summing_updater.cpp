#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>

#include "training/updates/summed_pass.h"
#include "training/updates/team.h"

namespace cnnbench {
namespace {

class SummingUpdater final : public Updater {
 public:
  SummingUpdater(Trainer& trainer, Engine& engine, Team team, const UpdateRule& rule)
      : trainer_(trainer),
        team_(team),
        rule_(rule),
        gradients_(trainer),
        pass_(gradients_, team, rule.sum, times_),
        priming_(rule.lag == UpdateRule::Lag::kStaged) {
    if (team_size(team) > 1 && prefers_device_link(rule.sum)) {
      connect_devices(engine);
    }
    if (rule.lag != UpdateRule::Lag::kNone) {
      held_.emplace(gradients_.elements());
    }
    if (rule.lag == UpdateRule::Lag::kStaged) {
      stale_.emplace(gradients_.elements());
      current_.emplace(gradients_.elements());
    }
  }

  void start() override {
    if (stale_) {
      gradients_.read_weights(*stale_);
    }
  }

  StepResult run_batch(const Batch& batch, int64_t index) override {
    if (stale_ && index == 0) {
      gradients_.read_weights(*current_);
      gradients_.write_weights(*stale_);
      holds_stale_weights_ = true;
    }
    if (index + 1 < trainer_.step_graph().config.batches_per_step) {
      return trainer_.run_batch(batch, index);
    }
    StepResult result = trainer_.run_batch(batch, index, [this] { compute_sums(); });
    if (trainer_.step_graph().training->overflow) {
      result.skipped_update = vote_on_overflow(team_, trainer_.overflowed() || sum_overflowed());
    }
    update(result.skipped_update);
    return result;
  }

  bool is_priming() const override { return priming_; }

  // A step that failed half way may have left the stale ones there.
  void collect_state() override {
    if (std::exchange(holds_stale_weights_, false)) {
      gradients_.write_weights(*current_);
      stale_->swap(*current_);
    }
  }

  std::string description() const override {
    return link_ ? link_->description() : pass_.sum().description();
  }

 private:
  void connect_devices(Engine& engine) {
    link_ = engine.connect(replica_group(team_));
    if (!link_) {
      return;
    }
    std::vector<std::vector<Value>> buckets;
    size_t next = 0;
    for (const Bucket& bucket : pass_.sum().buckets()) {
      if (next < bucket.tensors_needed) {
        buckets.emplace_back();
      }
      for (; next < bucket.tensors_needed; ++next) {
        buckets.back().push_back(gradients_.trainables()[next].gradient);
      }
    }
    link_->attach(trainer_.program(), buckets, rule_.sum.wire != TransferType::kFp32);
    times_.buckets.clear();  // the host does not see them leave
  }

  void compute_sums() {
    if (link_) {
      times_.waiting_seconds += link_->run_summed_gradients();
    } else {
      Progress summed;
      pass_.run(summed);
    }
  }

  // The graph's own test comes before a sum through the host, which in fp16 ends at 65504.
  bool sum_overflowed() {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    return !link_ && rule_.sum.wire == TransferType::kFp16 &&
           !std::ranges::all_of(gradients_.tensors() | std::views::join, is_finite);
  }

  void update(bool overflowed) {
    const bool takes_mean = rule_.kind == UpdateRule::Kind::kMean;
    float divisor = trainer_.own_divisor() * static_cast<float>(takes_mean ? team_size(team_) : 1);
    if (held_ && !overflowed) {
      if (link_) {
        gradients_.fetch();
      }
      gradients_.trade_with(*held_, std::exchange(divisor, 1), takes_mean ? 1 : team_size(team_));
    }
    collect_state();
    if (std::exchange(priming_, false)) {
      return;
    }
    if (!link_ || (held_ && !overflowed)) {
      gradients_.store();
    }
    trainer_.show_gradients({.divisor = divisor, .decay_count = trainer_.step_graph().config.decay_count});
    if (!overflowed) {
      trainer_.apply(divisor);
    }
    trainer_.end_step(overflowed, trainer_.global_step() + 1);
  }

  Trainer& trainer_;
  Team team_;
  UpdateRule rule_;
  Gradients gradients_;
  SummedPass pass_;
  std::unique_ptr<DeviceLink> link_;
  bool priming_;
  std::optional<WeightCopy> held_;  // the gradients that the next step applies
  // Staged weights: those that the next pass reads, and during it the true ones.
  std::optional<WeightCopy> stale_;
  std::optional<WeightCopy> current_;
  bool holds_stale_weights_ = false;
};

}  // namespace

std::unique_ptr<Updater> make_summing_updater(Trainer& trainer, Engine& engine, Team team,
                                              const UpdateRule& rule) {
  return std::make_unique<SummingUpdater>(trainer, engine, team, rule);
}

}  // namespace cnnbench
