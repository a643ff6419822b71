#include "cli/commands/engines.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "base/format.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "cli/commands/child_flags.h"
#include "cli/commands/speed_cells.h"
#include "cli/config/engine_flags.h"
#include "results/analysis/estimate.h"
#include "suite/trial_runner.h"

namespace cnnbench {
namespace {

struct EngineContender {
  std::string name;
  std::string runtime;  // its framework and that one's version
  ChildRun run;
  StoredResults results;
  std::string absence;  // why it has no speed
  bool failed = false;
};

std::vector<std::string> chosen_engines(const FlagValues& flags) {
  const std::vector<std::string> known = engine_choices();
  std::vector<std::string> names;
  for (const std::string& name : flags.given("engines") ? flags.list("engines") : known) {
    if (std::ranges::count(known, name) == 0) {
      throw UsageError(formatted("--engines: there is no engine '{}'. {}Choose from {}.", name,
                                 did_you_mean(name, known), join(known, ", ")));
    }
    // The reference engine would take hours over a real model.
    if (std::ranges::count(names, name) == 0 && (flags.given("engines") || !engine_named(name).is_oracle)) {
      names.push_back(name);
    }
  }
  if (names.empty()) {
    throw UsageError("--engines= names no engine. Give some, or leave the flag out for all.");
  }
  return names;
}

// With these, one engine would overwrite another's files, or start from where it ended.
void refuse_single_engine_flags(const FlagValues& flags) {
  if (flags.given("engine")) {
    throw UsageError(
        "the command engines does not take --engine. List several in --engines, or leave it out.");
  }
  for (const char* name : {"save_weights", "save_batch", "trace_file", "train_dir", "benchmark_log_dir",
                           "job_name", "graph_file", "partitioned_graph_file_prefix"}) {
    if (flags.has(name) && !(flags.boolean("eval") && name == std::string_view("train_dir"))) {
      throw UsageError(
          formatted("the engines cannot share {}. Leave it out, or run each alone with --engine.",
                    flags.argument(name)));
    }
  }
}

// One that the user did not ask for by name may be missing.
EngineContender enter_engine(const std::string& name, const ParentFlags& parent, const Console& console) {
  FlagValues flags = parent.child;
  const bool required = flags.given("engines");
  flags.unset("engines");
  flags.set(*find_flag("engine"), name);
  if (engine_named(name).passes.empty()) {
    flags.unset("disable_passes");
  }
  for (const std::string& note : check_child_flags(flags).notes) {
    console.note(name + ": " + note);
  }
  EngineContender contender{.name = name, .runtime = "cnnbench", .run = parent.child_run()};
  contender.run.arguments = flags.arguments();
  contender.run.keep_diverged = true;  // as in a single run, that is a warning, or with --strict a failure
  const EngineRecord& entry = engine_named(name);
  if (!entry.framework) {
    return contender;
  }
  const EngineConfig config{.record = &entry, .library = framework_library(flags, *entry.framework)};
  contender.runtime = entry.framework->title;
  try {
    contender.runtime += " " + engine_libraries(config).front().version;
  } catch (const RunError& error) {
    if (required || !config.library.empty()) {
      throw;
    }
    contender.absence = formatted("is not available: {}", error.what());
  }
  return contender;
}

// Each round starts one further on, so that a drift in the machine's speed favours none.
void run_engines_in_turn(std::vector<EngineContender>& contenders, const ParentFlags& flags,
                         const Console& console) {
  const int64_t rounds = flags.trials_or(1);
  const TrialsFolder folder(flags.own);
  TrialRunner runner(folder.path(), rounds * std::ranges::count(contenders, "", &EngineContender::absence),
                     console);
  for (int64_t round = 1; round <= rounds; ++round) {
    for (size_t place = 0; place < contenders.size(); ++place) {
      EngineContender& contender = contenders[(place + round - 1) % contenders.size()];
      if (!contender.absence.empty()) {
        continue;
      }
      const TrialRecord record = runner.run({.trial = {.number = round}, .run = contender.run},
                                            formatted("{}, trial {}", contender.name, round),
                                            std::filesystem::path(contender.name) / trial_folder_name(round));
      if (record.outcome.end == RunEnd::kRefused) {
        throw UsageError(contender.name + ": " + record.result.trial.reason);
      }
      if (record.passed()) {
        contender.results.push_back(record.result);
      } else {
        contender.absence = "failed: " + record.result.trial.reason;
        contender.failed = true;
      }
    }
  }
  runner.warn_of_disturbed_trials();
}

std::string format_engines(const std::vector<EngineContender>& contenders) {
  const auto figure = [](double value, int digits) {
    return std::isnan(value) ? "-" : formatted("{:.{}f}", value, digits);
  };
  const auto speed_of = [](const EngineContender& each) {
    return typical_speed(as_trials(each.results)).value;
  };
  std::vector<TableRow> rows = {speed_heading("engine")};
  rows[0].insert(rows[0].end(), {"against " + contenders[0].name, "last loss", "runs on"});
  std::string absences;
  for (const EngineContender& each : contenders) {
    TableRow& row = rows.emplace_back(speed_cells(each.name, each.results));
    row.insert(row.end(),
               {figure(speed_of(each) / speed_of(contenders[0]), 2),
                figure(each.results.empty() ? kNoFigure : each.results.back().last_loss(), 3), each.runtime});
    absences += each.absence.empty() ? "" : formatted("\n{} {}", each.name, each.absence);
  }
  return TextTable{"lrrrrrrl", rows}.text() + absences;
}

ExitStatus run_engines(std::span<const std::string> arguments, const Console& console) {
  const ParentFlags flags = parse_parent_flags("engines", arguments, 0, console);
  refuse_single_engine_flags(flags.child);
  std::vector<EngineContender> contenders;
  for (const std::string& name : chosen_engines(flags.child)) {
    contenders.push_back(enter_engine(name, flags, console));
  }
  run_engines_in_turn(contenders, flags, console);
  console.print(format_engines(contenders));
  return std::ranges::any_of(contenders, &EngineContender::failed) ? ExitStatus::kFailedRun
                                                                   : ExitStatus::kSuccess;
}

}  // namespace

std::vector<Command> engine_commands() {
  return {{.name = "engines",
           .usage = "[FLAGS]",
           .summary =
               "Run a model on each available engine in turn, and print them side by side. It takes the "
               "benchmark's flags too.",
           .run = run_engines,
           .flags = "model batch_size engines libtensorflow trials time_limit output_dir"}};
}

}  // namespace cnnbench
