#include "suite/trial_runner.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "base/wall_time.h"
#include "results/stored/run_facts.h"
#include "suite/scratch_folder.h"

namespace cnnbench {
namespace {

// What can change under the same command: a model file may be edited, and a launcher picks the machine.
Facts work_of(const StoredResult& trial) {
  Facts facts;
  for (const char* name : {"network_digest", "cpu", "usable_cpus", "gpu"}) {
    set_fact(facts, name, trial.fact(name));
  }
  return facts;
}

}  // namespace

TrialRunner::TrialRunner(std::filesystem::path root, int64_t expected, const Console& console)
    : root_(std::move(root)),
      expected_(expected),
      console_(console),
      bar_("All runs", stderr, /*log_interval=*/120) {}

TrialRecord TrialRunner::run(TrialPlan plan, const std::string& label, const std::filesystem::path& folder,
                             const Finisher& finish) {
  bar_.hide();
  console_.remark(formatted("[{}/{}] {}", done_ + 1, expected_, label));
  const auto done = static_cast<double>(done_);
  const double before = clock_.seconds();
  plan.run.while_waiting = [&](double seconds) {
    if (done_ > 0) {  // this one is taken to last as long as the others have
      bar_.show((done + std::min(seconds * done / before, 0.9)) / static_cast<double>(expected_));
    }
  };
  ScratchFolder scratch(root_);
  TrialRecord record = run_trial(std::move(plan), scratch.path());
  if (finish) {
    finish(record, scratch.path());
  }
  for (const auto& [name, value] : work_of(record.result)) {
    if (const std::string& usual = work_[folder.parent_path()].try_emplace(name, value).first->second;
        usual != value) {
      scratch.move_to(root_ / kSetAsideFolder / utc_timestamp() / folder);
      throw RunError(
          formatted("{} is not the same work as the trials before it, so it does not count: its {} is {}, "
                    "and theirs {}. "
                    "Keep the model file and the machine the same, and measure again.",
                    label, name, value, usual));
    }
  }
  adopt(record.result, folder.parent_path());
  scratch.move_to(root_ / folder);
  record.result.file = root_ / folder / record.result.file.filename();
  record.result.source = record.result.file.string();
  ++done_;
  bar_.hide();
  for (const std::string& warning : record.warnings) {
    console_.warning(warning);
  }
  console_.remark(
      formatted("    {}{} ({:.1f} s)",
                record.largest_batch > 0 ? formatted("largest batch {}, ", record.largest_batch) : "",
                describe_trial(record.result), record.outcome.wall_seconds));
  for (const Warning& warning : record.result.sound() ? record.result.warnings : std::vector<Warning>()) {
    console_.remark("    warning: ", warning.message);
  }
  return record;
}

void TrialRunner::adopt(const StoredResult& trial, const std::filesystem::path& series) {
  work_[series].merge(work_of(trial));
  timed_ += trial.sound() ? 1 : 0;
  disturbed_ += trial.sound() && trial.disturbed() ? 1 : 0;
}

void TrialRunner::warn_of_disturbed_trials() const {
  if (disturbed_ > 0) {
    console_.warning(formatted(
        "{} of {} trials were disturbed, so these speeds may be too low. Measure again on a quiet machine.",
        disturbed_, timed_));
  }
}

std::string folder_name_for(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string name;
  for (const char c : text.substr(0, kLongest)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      name += c;
    } else if (!name.empty() && !name.ends_with('-')) {
      name += '-';
    }
  }
  return formatted("{}{}{:010x}", name, name.empty() || name.ends_with('-') ? "" : "-",
                   Random(0).fork(text).bits() >> 24);
}

std::string trial_folder_name(int64_t number) { return formatted("trial-{}", number); }

}  // namespace cnnbench
