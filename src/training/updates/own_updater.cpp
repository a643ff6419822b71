#include "training/updates/updater.h"

namespace cnnbench {
namespace {

class OwnUpdater final : public Updater {
 public:
  OwnUpdater(Trainer& trainer, Team team) : trainer_(trainer), team_(team) {}

  StepResult run_batch(const Batch& batch, int64_t index) override {
    const StepGraph& step = trainer_.step_graph();
    if (!step.training || !step.training->overflow || index + 1 < step.config.batches_per_step) {
      return trainer_.run_alone(batch, index);
    }
    StepResult result = trainer_.run_batch(batch, index);
    result.skipped_update = vote_on_overflow(team_, trainer_.overflowed());
    trainer_.update(result.skipped_update);
    return result;
  }

  std::string description() const override { return "nothing is exchanged"; }

 private:
  Trainer& trainer_;
  Team team_;
};

}  // namespace

std::unique_ptr<Updater> make_own_updater(Trainer& trainer, Team team) {
  return std::make_unique<OwnUpdater>(trainer, team);
}

}  // namespace cnnbench
