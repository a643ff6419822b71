#include <algorithm>

#include "base/format.h"
#include "cli/commands/child_flags.h"
#include "cli/commands/findings.h"
#include "cli/commands/speed_cells.h"
#include "cli/commands/suites.h"
#include "suite/fastest_batch.h"

namespace cnnbench {
namespace {

void print_batch_findings(const BatchFindings& findings, const FlagValues& own, const Console& console) {
  const auto speed_at = [&](int64_t size) {
    return typical_speed(as_trials(findings.trials.at(size))).value;
  };
  std::vector<TableRow> rows = {speed_heading("batch_size")};
  int64_t sufficient = findings.fastest;
  for (const auto& [size, trials] : findings.trials) {
    rows.push_back(speed_cells(std::to_string(size), trials));
    if (speed_at(size) >= (1 - chosen_margins(own).tolerance) * speed_at(findings.fastest)) {
      sufficient = std::min(sufficient, size);
    }
  }
  if (findings.largest == own.integer("max_batch_size")) {
    console.note(own.argument("max_batch_size") + " ended the search, so a larger batch may fit too.");
  }
  console.print(TextTable{"rrrrr", rows}.text());
  console.print(formatted("largest batch: {}", findings.largest));
  console.print(
      formatted("fastest batch: {} ({:.2f} images/sec)", findings.fastest, speed_at(findings.fastest)));
  console.print(formatted("smallest batch within {}% of that: {}", own.text("tolerance"), sufficient));
}

// Returns whether all ran, or only lacked the memory, which comes and goes.
bool report_failed_sizes(const BatchFindings& findings, const Console& console) {
  bool sound = true;
  for (const auto& [size, trials] : findings.trials) {
    if (const auto failed = std::ranges::find_if_not(trials, &StoredResult::sound); failed != trials.end()) {
      console.warning(formatted("a trial at batch {} gave no speed: {}", size, failed->trial.reason));
      sound = sound && failed->trial.status == "out_of_memory";
    }
  }
  return sound;
}

ExitStatus run_best_batch(std::span<const std::string> arguments, const Console& console) {
  ParentFlags flags = parse_parent_flags("best_batch", arguments, 0, console);
  for (const char* name : {"batch_size", "eval", "load_batch", "train_dir"}) {
    if (flags.child.changed(name)) {
      throw UsageError(
          formatted("best_batch makes short runs at batch sizes of its own, so it does not take --{}. Leave "
                    "it out; --max_batch_size bounds the search.",
                    name));
    }
  }
  if (!sets_run_length(flags.child)) {
    flags.child.set(*find_flag("run_seconds"), "2");
  }
  if (!flags.child.has("num_warmup_batches")) {
    flags.child.set(*find_flag("num_warmup_batches"), "2");
  }
  std::ranges::for_each(check_child_flags(flags.child).notes,
                        [&](const std::string& note) { console.note(note); });
  const TrialsFolder folder(flags.own);
  BatchSearch search{.probe = flags.child_run(),
                     .timed = flags.child_run(),
                     .limit = flags.own.integer("max_batch_size"),
                     .trials = flags.trials_or(3),
                     .folder = folder.path()};
  search.probe.arguments = as_memory_probe(flags.child).arguments();
  // One rate serves all sizes, and may be far too high for the smallest.
  search.timed.keep_diverged = true;
  const BatchFindings findings = search_batch_sizes(search, console);
  const bool sound = report_failed_sizes(findings, console);
  print_batch_findings(findings, flags.own, console);
  return sound ? ExitStatus::kSuccess : ExitStatus::kFailedRun;
}

}  // namespace

Command best_batch_command() {
  return {.name = "best_batch",
          .usage = "[FLAGS]",
          .summary = "Find the largest batch that fits, and the fastest. It takes the benchmark's flags too.",
          .run = run_best_batch,
          .flags = "model forward_only device max_batch_size trials time_limit tolerance output_dir"};
}

}  // namespace cnnbench
