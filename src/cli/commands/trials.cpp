#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands/child_flags.h"
#include "cli/commands/commands.h"
#include "cli/flag_parser.h"
#include "engines/registry.h"
#include "flags/configure.h"
#include "report/shell_command.h"
#include "results/analysis/estimate.h"
#include "run/interruption.h"
#include "suite/trial_loop.h"

namespace cnnbench::cli {
namespace {

// A side's own flags win over the shared ones.
suite::ChildRun side_of(const std::string& command, const ParentFlags& flags,
                        const report::Console& console) {
  const suite::ChildRun typed = suite::parse_child_command(command);
  suite::ChildRun run = flags.child_run();
  run.program = typed.program;
  run.process = typed.process;
  run.arguments.insert(run.arguments.end(), typed.arguments.begin(), typed.arguments.end());
  if (run.program.empty()) {
    const flags::FlagValues values = parse_flags(run.arguments).values;
    require_repeatable(values);
    run.saves_work = saves_work(values);
    print_notes(check_child_flags(values).notes, console);
  }
  for (const std::string& word : run.program) {
    const std::string start = word.substr(0, word.find('='));
    if (start.starts_with("--")) {
      std::erase_if(run.arguments,
                    [&](const std::string& shared) { return shared.substr(0, shared.find('=')) == start; });
    }
  }
  return run;
}

ExitStatus run_interleave(std::span<const std::string> arguments, const report::Console& console) {
  const ParentFlags flags = parse_parent_flags("interleave", arguments, arguments.size(), console);
  if (flags.words.size() != 2) {
    throw UsageError(
        "give the shared flags, then --, then two commands, each in quotes, as in: cnnbench interleave "
        "--model=resnet50 -- '--precision=fp32' '--precision=bf16'");
  }
  const std::string pairing = formatted("{} {}", utc_timestamp(), getpid());
  std::vector<suite::TrialSeries> sides;
  for (const char* name : {"baseline", "candidate"}) {
    // This may throw, which within the nested braces below would make GCC destroy a member twice.
    const suite::ChildRun run = side_of(flags.words[sides.size()], flags, console);
    sides.push_back({.name = name,
                     .folder = name,
                     .plan = {.trial = {.pairing = pairing}, .run = run},
                     .trials = flags.trials_or(results::kDefaultTrials)});
  }
  const TrialsFolder folder(flags.own);
  suite::run_trials(sides, folder.path(), suite::RoundOrder::kAlternating, console,
                    [](suite::TrialSeries& side, const suite::TrialRecord& record) {
                      if (!record.passed()) {
                        const std::string message =
                            formatted("the {} failed, so there is nothing to compare: {}", side.name,
                                      record.result.trial.reason);
                        if (record.outcome.end == suite::RunEnd::kRefused) {
                          throw UsageError(message);
                        }
                        throw RunError(message);
                      }
                    });
  return print_comparison(
      results::compare_results(sides[0].results(), sides[1].results(), chosen_margins(flags.own)), console);
}

int64_t find_batch_that_fits(const suite::ChildRun& probe, int64_t limit, const report::Console& console) {
  const run::Interruption interruption;
  const suite::LargestBatch largest = suite::find_largest_batch(limit, [&](int64_t size) {
    console.remark(formatted("Does a batch of {} fit?", size));
    suite::ChildOutcome outcome = suite::run_child(suite::with_batch_size(probe, size));
    console.remark("    ", outcome.finished() ? "Yes." : "No: " + outcome.reason);
    return outcome;
  });
  if (largest.outcome.end == suite::RunEnd::kRefused) {
    throw UsageError(largest.outcome.reason);
  }
  if (largest.size == 0 || run::Interruption::requested()) {
    throw RunError("the search for the largest batch failed: " + largest.outcome.reason);
  }
  return largest.size;
}

// The indices of the series that have a speed, the fastest first.
std::vector<size_t> ranked_by_speed(const std::vector<suite::TrialSeries>& all) {
  std::vector<size_t> ranked;
  for (size_t index = 0; index < all.size(); ++index) {
    if (!std::isnan(all[index].speed().value)) {
      ranked.push_back(index);
    }
  }
  std::ranges::stable_sort(ranked, std::greater(), [&](size_t index) { return all[index].speed().value; });
  return ranked;
}

// Every size gets one trial, and the three fastest get the rest.
std::vector<suite::TrialSeries> time_batch_sizes(const std::vector<int64_t>& sizes, const ParentFlags& flags,
                                                 const std::filesystem::path& folder,
                                                 const report::Console& console) {
  constexpr size_t kFinalists = 3;
  const int64_t trials = flags.trials_or(3);
  suite::ChildRun run = flags.child_run();
  run.keep_diverged = true;  // one learning rate serves all sizes, and may be far too high for the smallest
  std::vector<suite::TrialSeries> all;
  all.reserve(sizes.size());
  for (const int64_t size : sizes) {
    // The first sizes stand in for the finalists, so that the loop expects the right number of trials.
    all.push_back({.name = formatted("batch {}", size),
                   .folder = formatted("batch-{}", size),
                   .plan = {.run = suite::with_batch_size(run, size)},
                   .trials = all.size() < kFinalists ? trials : 1});
  }
  suite::run_trials(all, folder, suite::RoundOrder::kFixed, console,
                    [&](suite::TrialSeries& series, const suite::TrialRecord& /*record*/) {
                      if (&series == &all.back() && series.done.size() == 1) {
                        const std::vector<size_t> ranked = ranked_by_speed(all);
                        std::ranges::for_each(all, [](suite::TrialSeries& one) { one.trials = 1; });
                        for (size_t rank = 0; rank < std::min(ranked.size(), kFinalists); ++rank) {
                          all[ranked[rank]].trials = trials;
                        }
                      }
                    });
  return all;
}

// Fails if a size gave no speed for any reason but a lack of memory, which comes and goes.
ExitStatus print_batch_sizes(const std::vector<int64_t>& sizes, const std::vector<suite::TrialSeries>& all,
                             const flags::FlagValues& own, const report::Console& console) {
  const std::vector<size_t> ranked = ranked_by_speed(all);
  if (ranked.empty()) {
    throw RunError("no batch size gave a speed: " + all.front().done.at(1).trial.reason);
  }
  const double best = all[ranked.front()].speed().value;
  int64_t sufficient = sizes[ranked.front()];
  bool passed = true;
  report::TextTable table{"rrrrr", {speed_heading("batch_size")}};
  for (size_t index = 0; index < sizes.size(); ++index) {
    const results::StoredResults trials = all[index].results();
    table.rows.push_back(speed_cells(std::to_string(sizes[index]), trials));
    if (all[index].speed().value >= (1 - chosen_margins(own).tolerance) * best) {
      sufficient = std::min(sufficient, sizes[index]);
    }
    if (const auto failed = std::ranges::find_if_not(trials, &results::StoredResult::usable);
        failed != trials.end()) {
      console.warning(formatted("a trial at batch {} gave no speed: {}", sizes[index], failed->trial.reason));
      passed = passed && failed->trial.status == "out_of_memory";
    }
  }
  if (sizes.back() == own[flags::kMaxBatchSize]) {
    console.note(own.argument(flags::kMaxBatchSize) + " ended the search, so a larger batch may fit too.");
  }
  console.print(table.text());
  console.print(formatted("largest batch: {}", sizes.back()));
  console.print(formatted("fastest batch: {} ({:.2f} images/sec)", sizes[ranked.front()], best));
  console.print(formatted("smallest batch within {}% of that: {}", own.text(flags::kTolerance), sufficient));
  return success_if(passed);
}

ExitStatus run_best_batch(std::span<const std::string> arguments, const report::Console& console) {
  ParentFlags flags = parse_parent_flags("best_batch", arguments, 0, console);
  for (const flags::Flag* flag :
       flags::FlagList{&flags::kBatchSize, &flags::kEval, &flags::kLoadBatch, &flags::kTrainDir}) {
    if (flags.child.changed(*flag)) {
      throw UsageError(
          formatted("best_batch makes short runs at batch sizes of its own, so it does not take --{}. Leave "
                    "it out; --max_batch_size bounds the search.",
                    flag->name));
    }
  }
  if (!sets_run_length(flags.child)) {
    flags.child.set(flags::kRunSeconds, 2);
  }
  if (!flags.child.has(flags::kNumWarmupBatches)) {
    flags.child.set(flags::kNumWarmupBatches, 2);
  }
  print_notes(check_child_flags(flags.child).notes, console);
  const TrialsFolder folder(flags.own);
  suite::ChildRun probe = flags.child_run();
  probe.arguments = as_memory_probe(flags.child).arguments();
  const int64_t largest = find_batch_that_fits(probe, flags.own[flags::kMaxBatchSize], console);
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size < largest; size *= 2) {
    sizes.push_back(size);
  }
  sizes.push_back(largest);
  return print_batch_sizes(sizes, time_batch_sizes(sizes, flags, folder.path(), console), flags.own, console);
}

struct EngineContender {
  std::string name;
  std::string runtime;  // its framework and that one's version
  suite::ChildRun run;
  std::string absence;  // why it has no speed
};

std::vector<std::string> chosen_engines(const flags::FlagValues& flags) {
  const std::vector<std::string> known = engines::engine_choices();
  std::vector<std::string> names;
  for (const std::string& name : flags.given(flags::kEngines) ? flags[flags::kEngines] : known) {
    if (std::ranges::count(known, name) == 0) {
      throw UsageError(formatted("--engines: there is no engine '{}'. {}Choose from {}.", name,
                                 did_you_mean(name, known), join(known, ", ")));
    }
    // The reference engine would take hours over a real model.
    if (std::ranges::count(names, name) == 0 &&
        (flags.given(flags::kEngines) || !engines::engine_named(name).is_oracle)) {
      names.push_back(name);
    }
  }
  if (names.empty()) {
    throw UsageError("--engines= names no engine. Give some, or leave the flag out for all.");
  }
  return names;
}

// With these, one engine would overwrite another's files, or start from where it ended.
void refuse_single_engine_flags(const flags::FlagValues& flags) {
  if (flags.given(flags::kEngine)) {
    throw UsageError(
        "the command engines does not take --engine. List several in --engines, or leave it out.");
  }
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->is(flags::kForOneRun) && flags.has(*flag) &&
        !(flags[flags::kEval] && flag == &flags::kTrainDir)) {
      throw UsageError(
          formatted("the engines cannot share {}. Leave it out, or run each alone with --engine.",
                    flags.argument(*flag)));
    }
  }
}

// One that the user did not ask for by name may be missing.
EngineContender enter_engine(const std::string& name, const ParentFlags& parent,
                             const report::Console& console) {
  flags::FlagValues flags = parent.child;
  const bool required = flags.given(flags::kEngines);
  flags.unset(flags::kEngines);
  flags.set(flags::kEngine, name);
  if (engines::engine_named(name).passes.empty()) {
    flags.unset(flags::kDisablePasses);
  }
  for (const std::string& note : check_child_flags(flags).notes) {
    console.note(name + ": " + note);
  }
  EngineContender contender{.name = name, .runtime = "cnnbench", .run = parent.child_run()};
  contender.run.arguments = flags.arguments();
  contender.run.keep_diverged = true;  // as in a single run, that is a warning, or with --strict a failure
  const engines::EngineRecord& entry = engines::engine_named(name);
  if (!entry.framework) {
    return contender;
  }
  const engines::EngineConfig config{.record = &entry,
                                     .library = flags::framework_library(flags, *entry.framework)};
  contender.runtime = entry.framework->title;
  try {
    contender.runtime += " " + engines::engine_libraries(config).front().version;
  } catch (const RunError& error) {
    if (required || !config.library.empty()) {
      throw;
    }
    contender.absence = formatted("is not available: {}", error.what());
  }
  return contender;
}

std::string format_engines(const std::vector<EngineContender>& contenders,
                           const std::vector<suite::TrialSeries>& all) {
  report::TextTable table{"lrrrrrrl", {speed_heading("engine")}};
  table.rows[0].insert(table.rows[0].end(), {"against " + all[0].name, "last loss", "runs on"});
  std::string absences;
  for (size_t index = 0; index < all.size(); ++index) {
    const EngineContender& each = contenders[index];
    results::StoredResults results = all[index].results();
    std::erase_if(results, std::not_fn(&results::StoredResult::usable));
    report::TableRow& row = table.rows.emplace_back(speed_cells(each.name, results));
    row.insert(row.end(), {figure_cell(all[index].speed().value / all[0].speed().value),
                           figure_cell(results.empty() ? results::kNoFigure : results.back().last_loss(), 3),
                           each.runtime});
    absences += each.absence.empty() ? "" : formatted("\n{} {}", each.name, each.absence);
  }
  return table.text() + absences;
}

ExitStatus run_engines(std::span<const std::string> arguments, const report::Console& console) {
  const ParentFlags flags = parse_parent_flags("engines", arguments, 0, console);
  refuse_single_engine_flags(flags.child);
  std::vector<EngineContender> contenders;
  std::vector<suite::TrialSeries> all;
  for (const std::string& name : chosen_engines(flags.child)) {
    const EngineContender& each = contenders.emplace_back(enter_engine(name, flags, console));
    all.push_back({.name = name,
                   .folder = name,
                   .plan = {.run = each.run},
                   .trials = each.absence.empty() ? flags.trials_or(1) : 0});
  }
  const TrialsFolder folder(flags.own);
  bool passed = true;
  suite::run_trials(all, folder.path(), suite::RoundOrder::kRotating, console,
                    [&](suite::TrialSeries& engine, const suite::TrialRecord& record) {
                      if (record.outcome.end == suite::RunEnd::kRefused) {
                        throw UsageError(engine.name + ": " + record.result.trial.reason);
                      }
                      if (!record.passed()) {
                        contenders[&engine - all.data()].absence = "failed: " + record.result.trial.reason;
                        engine.trials = 0;
                        passed = false;
                      }
                    });
  console.print(format_engines(contenders, all));
  return success_if(passed);
}

}  // namespace

std::string figure_cell(double value, int decimals) {
  return std::isnan(value) ? "-" : formatted("{:.{}f}", value, decimals);
}

std::string interval_cell(const results::Interval& speed) {
  return std::isnan(speed.low) ? "-" : formatted("{:.2f} to {:.2f}", speed.low, speed.high);
}

report::TableRow speed_heading(const std::string& name) {
  return {name, "trials", "images/sec", "95% interval", "peak memory"};
}

report::TableRow speed_cells(const std::string& name, const results::StoredResults& trials) {
  const results::Interval speed = results::typical_speed(results::as_trials(trials));
  double memory = results::kNoFigure;
  for (const results::StoredResult& trial : trials) {
    memory = std::fmax(memory, trial.peak_memory_bytes);
  }
  return {name, std::to_string(trials.size()), figure_cell(speed.value), interval_cell(speed),
          std::isnan(memory) ? "-" : format_bytes(static_cast<int64_t>(memory))};
}

Command interleave_command() {
  return {.name = "interleave",
          .usage = "[FLAGS] -- 'BASELINE' 'CANDIDATE'",
          .summary =
              "Run two commands in turn, many times, and compare them. Each is flags for this program, or a "
              "whole command line. The benchmark's flags before -- go to both. Exits with 0 if the candidate "
              "is the same or faster, 1 if it is slower, 3 if the runs cannot tell.",
          .run = run_interleave,
          .flags = {&flags::kModel, &flags::kBatchSize, &flags::kTrials, &flags::kTimeLimit,
                    &flags::kTolerance, &flags::kRunNoise, &flags::kKeepDiverged, &flags::kOutputDir}};
}

Command best_batch_command() {
  return {.name = "best_batch",
          .usage = "[FLAGS]",
          .summary = "Find the largest batch that fits, and the fastest. It takes the benchmark's flags too.",
          .run = run_best_batch,
          .flags = {&flags::kModel, &flags::kForwardOnly, &flags::kDevice, &flags::kMaxBatchSize,
                    &flags::kTrials, &flags::kTimeLimit, &flags::kTolerance, &flags::kOutputDir}};
}

Command engines_command() {
  return {.name = "engines",
          .usage = "[FLAGS]",
          .summary =
              "Run a model on each available engine in turn, and print them side by side. It takes the "
              "benchmark's flags too.",
          .run = run_engines,
          .flags = {&flags::kModel, &flags::kBatchSize, &flags::kEngines, &flags::kLibtensorflow,
                    &flags::kTrials, &flags::kTimeLimit, &flags::kOutputDir}};
}

}  // namespace cnnbench::cli
