#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "cli/commands/speed_cells.h"
#include "cli/commands/suite_cases.h"
#include "cli/commands/suites.h"
#include "cli/flag_parser.h"
#include "cli/flag_text.h"
#include "cli/path_flags.h"
#include "report/shell_command.h"
#include "suite/built_in.h"
#include "suite/suite_file.h"

namespace cnnbench {
namespace {

std::vector<std::string> built_in_suite_names() {
  std::vector<std::string> names;
  for (const BuiltInSuite& suite : built_in_suites()) {
    names.emplace_back(suite.name);
  }
  return names;
}

// Empty for a built-in suite, which wins over a file of its name.
std::string suite_file_named(const std::string& word) {
  return std::ranges::count(built_in_suite_names(), lower_case(word)) > 0
             ? ""
             : typed_path(word, formatted("the word '{}' after 'suite'", word));
}

// Only the parent knows what the other cases read, and that it reads these files itself.
void spare_suite_files(const SuiteJob& job, const std::string& suite_file) {
  std::vector<FlagValues> runs;
  std::set<std::string> files = {suite_file};
  for (const auto& one : job.cases) {
    runs.push_back(parse_flags(one.plan.run.arguments).values);
    if (one.plan.baseline) {
      files.insert(one.plan.baseline->path.string());
    }
  }
  refuse_overwrites_among(runs, files);
}

Suite chosen_suite(const std::string& word) {
  const std::string file = suite_file_named(word);
  if (file.empty()) {
    return std::ranges::find(built_in_suites(), lower_case(word), &BuiltInSuite::name)->make();
  }
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    throw UsageError(formatted("'{}' is neither a file nor a built-in suite. {}Those are: {}.", word,
                               did_you_mean(word, built_in_suite_names()),
                               join(built_in_suite_names(), ", ")));
  }
  return read_suite_file(file);
}

std::string list_built_in_suites() {
  std::vector<TableRow> rows = {{"suite", "cases", "what"}};
  for (const BuiltInSuite& suite : built_in_suites()) {
    rows.push_back({std::string(suite.name), std::to_string(expand_sweeps(suite.make().cases).size()),
                    std::string(suite.summary)});
  }
  return TextTable{"lrl", rows}.text();
}

std::string list_thresholds(const TrialPlan& plan) {
  std::vector<std::string> bounds;
  for (const StoredThreshold& threshold : plan.trial.thresholds) {
    for (const auto& [relation, bound] : {std::pair(">=", threshold.minimum), {"<=", threshold.maximum}}) {
      if (!std::isnan(bound)) {
        bounds.push_back(formatted("{}{}{:.12g}", threshold.metric, relation, bound));
      }
    }
  }
  if (plan.baseline) {
    bounds.push_back(formatted("baseline-{:g}%", 100 * plan.baseline->tolerance));
  }
  return bounds.empty() ? "-" : join(bounds, ",");
}

std::string list_cases(const SuiteJob& job) {
  std::vector<TableRow> rows = {{"case", "trials", "time_limit", "thresholds", "flags"}};
  for (const auto& [plan, trials, inputs] : job.cases) {
    rows.push_back({plan.trial.case_name, std::to_string(trials),
                    plan.run.time_limit > 0 ? formatted("{:g}", plan.run.time_limit) : "-",
                    list_thresholds(plan), shell_command(plan.run.arguments)});
  }
  return TextTable{"lrrll", rows}.text();
}

Reuse chosen_reuse(const FlagValues& own) {
  if (own.boolean("restart") && own.boolean("resume")) {
    throw UsageError("--restart cannot be combined with --resume. Give one of them.");
  }
  if (own.boolean("restart")) {
    return Reuse::kNothing;
  }
  return own.boolean("resume") ? Reuse::kMeasurements : Reuse::kIfUnfinished;
}

// Returns whether every trial passed.
bool print_suite_summary(const SuiteJob& job, const std::vector<StoredResults>& cases,
                         const Console& console) {
  std::vector<TableRow> rows = {speed_heading("case")};
  rows.front().emplace_back("status");
  std::vector<std::string> failures;
  for (size_t index = 0; index < cases.size(); ++index) {
    const StoredResults& trials = cases[index];
    const std::string& name = job.cases[index].plan.trial.case_name;
    const auto failed = [](const StoredResult& result) { return !result.failure().empty(); };
    const auto first = std::ranges::find_if(trials, failed);
    std::string status = "passed";
    if (first != trials.end()) {
      status = formatted("{} in {} of {}", describe_status(first->trial.status),
                         std::ranges::count_if(trials, failed), trials.size());
      failures.push_back(formatted("{}, trial {}: {} See '{}'.", name, first->trial.number,
                                   first->trial.reason, (first->file.parent_path() / kLogFileName).string()));
    } else if (job.cases[index].plan.largest_batch_up_to > 0) {
      status += formatted(", largest batch {}", trials.front().batch_size);
    }
    rows.emplace_back(speed_cells(name, trials)).push_back(status);
  }
  console.print(TextTable{"lrrrrl", rows}.text());
  std::ranges::for_each(failures, [&](const std::string& failure) { console.error(failure); });
  console.print(formatted("{} of {} cases passed. The results are in '{}'.", cases.size() - failures.size(),
                          cases.size(), job.folder.string()));
  return failures.empty();
}

ExitStatus run_suite_command(std::span<const std::string> arguments, const Console& console) {
  const ParentFlags flags = parse_parent_flags("suite", arguments, 1, console);
  const bool only_lists = flags.own.boolean("list_cases") || flags.own.boolean("dry_run");
  if (flags.words.empty()) {
    if (!arguments.empty() &&
        !only_lists) {  // such as an unset shell variable, which must not pass as a success
      throw UsageError("after 'suite', give a suite's file or one of: " + join(built_in_suite_names(), ", ") +
                       ".");
    }
    console.print(list_built_in_suites());
    return ExitStatus::kSuccess;
  }
  BaselineStore baselines;
  SuiteJob job = plan_suite(chosen_suite(flags.words.front()), flags, baselines, console);
  spare_suite_files(job, suite_file_named(flags.words.front()));
  job.reuse = chosen_reuse(flags.own);
  job.folder = flags.own.text("output_dir");
  if (only_lists) {
    console.print(list_cases(job));
    return ExitStatus::kSuccess;
  }
  if (job.folder.empty()) {
    job.folder = default_suite_folder(kDefaultResultsFolder, job.name, job.reuse);
  }
  return print_suite_summary(job, run_suite(job, console), console) ? ExitStatus::kSuccess
                                                                    : ExitStatus::kFailedRun;
}

}  // namespace

Command suite_command() {
  return {.name = "suite",
          .usage = "[quick|standard|perfzero|FILE] [FLAGS]",
          .summary =
              "Run a suite's cases, each trial in a fresh process, and check their thresholds. The "
              "benchmark's flags "
              "apply to every case. An interrupted suite resumes. Alone, it lists the built-in suites.",
          .run = run_suite_command,
          .flags =
              "filter list_cases dry_run trials time_limit output_dir resume restart baseline tolerance "
              "keep_diverged root_data_dir max_batch_size device",
          .subjects = built_in_suite_names};
}

}  // namespace cnnbench
