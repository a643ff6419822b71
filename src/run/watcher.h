#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "measure/result.h"
#include "report/console.h"

namespace cnnbench {

// Records something about a run as it goes. The calls come in the order below, the middle ones many times.
// Steps are those of the main stage. Timed ones count from 1, and those of the warm-up end at 0.
class Watcher {
 public:
  virtual ~Watcher() = default;

  virtual void network_ready() {}
  // Only if that step will run. The replicas are idle, and the time that this takes is not measured.
  virtual void before_step(int64_t /*number*/) {}
  virtual void step_starts(int64_t /*number*/) {}
  // `shown_speed` is that of the step's line, if it has one.
  virtual void step_ends(const TimedStep& /*step*/, std::optional<double> /*shown_speed*/) {}
  // Asked after each timed step. True ends the measurement there, as a whole one.
  virtual bool has_enough() const { return false; }
  virtual void timing_ends(Result& /*result*/) {}  // before the workers compare their times
  virtual void evaluation_starts() {}
  virtual void evaluation_ends(const Evaluation& /*evaluation*/) {}  // unless it was interrupted
  virtual void training_ends() {}                                    // also by an error, or a signal
  virtual void run_ends(Result& /*result*/) {}
  // The weights and the batch have been saved, so extra steps spoil nothing. The result file comes next.
  virtual void network_is_spare(Result& /*result*/) {}
};

// A record that cannot be written must not cost the user the training, or the other records. So a watcher
// that throws is reported and dropped, and the run fails only at its end.
class Watchers {
 public:
  explicit Watchers(const Console& console) : console_(console) {}

  void add(std::unique_ptr<Watcher> watcher) { watchers_.push_back(std::move(watcher)); }

  template <typename Event, typename... Arguments>
  void tell(Event event, Arguments&&... arguments) {
    for (std::unique_ptr<Watcher>& watcher : watchers_) {
      try {
        if (watcher) {
          ((*watcher).*event)(arguments...);
        }
      } catch (const RunError& error) {
        report_failure(error);
        watcher.reset();
      }
    }
  }

  bool have_enough() const {
    return std::ranges::any_of(watchers_,
                               [](const auto& watcher) { return watcher && watcher->has_enough(); });
  }

  void report_failure(const std::exception& error) {
    console_.error(error.what());
    failed_ = true;
  }
  bool failed() const { return failed_; }

 private:
  const Console& console_;
  std::vector<std::unique_ptr<Watcher>> watchers_;
  bool failed_ = false;
};

}  // namespace cnnbench
