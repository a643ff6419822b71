#include "suite/trial_loop.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/progress_bar.h"
#include "base/random.h"
#include "base/text.h"
#include "run/interruption.h"
#include "suite/scratch_folder.h"

namespace cnnbench::suite {
namespace {

namespace fs = std::filesystem;

// The same command can do other work later: a model file may be edited, and a launcher picks the machine.
// Returns how the trial differs from its series, or nothing.
std::string change_of_work(const TrialSeries& series, const results::StoredResult& trial) {
  for (const char* name : {"cpu", "gpu", "network_digest", "usable_cpus"}) {
    const auto knows_it = [&](const auto& entry) { return !entry.second.fact(name).empty(); };
    const std::string value = trial.fact(name);
    const auto earlier = value.empty() ? series.done.end() : std::ranges::find_if(series.done, knows_it);
    if (earlier != series.done.end() && earlier->second.fact(name) != value) {
      return formatted("its {} is {}, and theirs {}", name, value, earlier->second.fact(name));
    }
  }
  return "";
}

TrialRecord run_and_keep(TrialSeries& series, const TrialPlan& plan, const fs::path& root) {
  const fs::path folder = series.folder / trial_folder_name(plan.trial.number);
  ScratchFolder scratch(root);
  TrialRecord record = run_trial(plan, scratch.path());
  if (series.add_files) {
    series.add_files(plan, record, scratch.path());
  }
  if (const std::string change = change_of_work(series, record.result); !change.empty()) {
    scratch.move_to(root / kSetAsideFolder / utc_timestamp() / folder);
    throw RunError(
        formatted("{}, trial {} is not the same work as the trials before it, so it does not count: {}. Keep "
                  "the model file and the machine the same, and measure again.",
                  series.name, plan.trial.number, change));
  }
  scratch.move_to(root / folder);
  record.result.file = root / folder / record.result.file.filename();
  record.result.source = record.result.file.string();
  series.done[plan.trial.number] = record.result;
  return record;
}

void print_trial(const TrialRecord& record, const report::Console& console) {
  const results::StoredResult& result = record.result;
  for (const std::string& warning : record.warnings) {
    console.warning(warning);
  }
  const int64_t largest = result.trial.largest_batch;
  console.remark(formatted("    {}{} ({:.1f} s)", largest > 0 ? formatted("largest batch {}, ", largest) : "",
                           describe_trial(result), record.outcome.wall_seconds));
  for (const measure::Warning& warning :
       result.usable() ? result.warnings : std::vector<measure::Warning>()) {
    console.remark("    warning: ", warning.message);
  }
}

// Each trial has had a warning of its own, but that has scrolled away by the end.
void warn_of_disturbed_trials(const results::StoredResults& results, const report::Console& console) {
  const results::Trials timed = results::usable_trials(results::as_trials(results));
  if (const size_t disturbed = timed.size() - results::undisturbed_trials(timed).size(); disturbed > 0) {
    console.warning(formatted(
        "{} of {} trials were disturbed, so these speeds may be too low. Measure again on a quiet machine.",
        disturbed, timed.size()));
  }
}

size_t series_at_turn(RoundOrder order, int64_t round, size_t turn, size_t count) {
  if (order == RoundOrder::kRotating) {
    return (turn + round - 1) % count;
  }
  return order == RoundOrder::kAlternating && round % 2 == 0 ? count - 1 - turn : turn;
}

}  // namespace

results::StoredResults TrialSeries::results() const { return results_of(std::span(this, 1)); }

results::StoredResults results_of(std::span<const TrialSeries> all) {
  results::StoredResults results;
  for (const TrialSeries& series : all) {
    for (const auto& entry : series.done) {
      results.push_back(entry.second);
    }
  }
  return results;
}

void run_trials(std::span<TrialSeries> all, const fs::path& root, RoundOrder order,
                const report::Console& console, const AfterTrial& after_trial) {
  int64_t expected = 0;
  for (const TrialSeries& series : all) {
    expected += series.trials - std::ssize(series.done);
  }
  const run::Interruption interruption;
  const Stopwatch clock;
  ProgressBar bar("All runs", stderr, /*log_interval=*/120);
  int64_t started = 0;
  for (int64_t round = 1;
       std::ranges::any_of(all, [&](const TrialSeries& one) { return one.trials >= round; }); ++round) {
    for (size_t turn = 0; turn < all.size(); ++turn) {
      TrialSeries& series = all[series_at_turn(order, round, turn, all.size())];
      if (round > series.trials || series.done.contains(round)) {
        continue;
      }
      TrialPlan plan = series.plan;
      plan.trial.number = round;
      plan.run.while_waiting = [&, done = static_cast<double>(started),
                                before = clock.seconds()](double seconds) {
        if (done > 0) {  // this trial is taken to last as long as the others have
          bar.show((done + std::min(seconds * done / before, 0.9)) / static_cast<double>(expected));
        }
      };
      console.remark(formatted("[{}/{}] {}, trial {}", ++started, expected, series.name, round));
      const TrialRecord record = run_and_keep(series, plan, root);
      bar.hide();
      print_trial(record, console);
      if (after_trial) {
        after_trial(series, record);
      }
    }
  }
  warn_of_disturbed_trials(results_of(all), console);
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

}  // namespace cnnbench::suite
