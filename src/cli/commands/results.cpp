#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "report/text_table.h"
#include "results/export/formats.h"
#include "results/export/tables.h"
#include "results/stored/reader.h"
#include "results/stored/result_file.h"

namespace cnnbench {
namespace {

void print_findings(TextTable table, const std::vector<Remarks>& all_remarks, const Console& console) {
  constexpr size_t kWidestCell = 100;
  for (TableRow& row : table.rows) {
    for (std::string& cell : row) {
      cell = shortened(cell, kWidestCell);
    }
  }
  if (table.rows.size() > 1) {
    console.print(table.text());
  }
  for (const Remarks& remarks : all_remarks) {
    console.print("\n" + one_line(remarks.subject) + ":");
    for (const std::string& line : remarks.lines) {
      console.print("  " + one_line(line));
    }
  }
}

void print_histories(const std::vector<History>& histories, const Console& console) {
  for (const History& history : histories) {
    console.print(formatted("{}{}: {}", &history == &histories.front() ? "" : "\n",
                            one_line(history.case_name), history_verdict(history)));
    print_findings(period_table(history), history_remarks(history), console);
  }
}

// Only a fleet has a verdict, or fails.
ExitStatus print_summary(const ResultSummary& summary, const Console& console) {
  print_findings(case_table(summary), case_remarks(summary), console);
  if (summary.fleet_fails) {
    const bool names_a_node = worst_status(summary.fleets) >= NodeStatus::kSlow;
    console.print("\nverdict: " + (names_a_node ? one_line(outlier_verdict(summary.fleets))
                                                : "failed: a result among those of the nodes is unusable"));
  }
  return success_if(!summary.fleet_fails);
}

void check_outputs(const FlagValues& flags) {
  for (const std::string& file : flags[kOutput]) {
    if (!export_format_of(file)) {
      throw UsageError(formatted(
          "--output names '{}', whose format is unknown. End it in .html, .csv, .md, or .xml for JUnit.",
          file));
    }
    require_writable(file);
  }
}

template <typename Findings>
void write_outputs(const Findings& findings, const ParsedFlags& parsed, const Console& console) {
  const PageTitle title{.heading = parsed.values[kTitle], .sources = parsed.words};
  for (const std::string& file : parsed.values[kOutput]) {
    write_file(file, export_as(*export_format_of(file), findings, title));
    console.remark(formatted("Wrote {}", one_line(file)));
  }
}

Reading read_and_note(std::span<const std::string> paths, const ReadOptions& options,
                      const Console& console) {
  Reading reading = read_results(std::vector<std::filesystem::path>(paths.begin(), paths.end()), options);
  for (const std::string& note : reading.notes) {
    console.note(one_line(note));
  }
  return reading;
}

StoredResults read_named(std::span<const std::string> paths, const FlagValues& flags,
                         const Console& console) {
  return read_and_note(paths, {.keep_diverged = flags[kKeepDiverged]}, console).results;
}

ParsedFlags parse_with_paths(std::string_view command, std::span<const std::string> arguments) {
  ParsedFlags parsed = parse_command_flags(command, arguments, SIZE_MAX);
  if (parsed.words.empty()) {
    throw UsageError(formatted("after '{}', give result files, logs or folders of them.", command));
  }
  return parsed;
}

ExitStatus compare_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("compare", arguments, SIZE_MAX);
  if (parsed.words.size() != 2) {
    throw UsageError(
        "after 'compare', give two paths: the baseline and the candidate. Each is a result file, a log, or a "
        "folder of them.");
  }
  check_outputs(parsed.values);
  const StoredResults baseline = read_named(std::span(parsed.words).first(1), parsed.values, console);
  const StoredResults candidate = read_named(std::span(parsed.words).last(1), parsed.values, console);
  const Comparison comparison = compare_results(baseline, candidate, chosen_margins(parsed.values));
  write_outputs(comparison, parsed, console);
  return print_comparison(comparison, console);
}

ExitStatus report_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_with_paths("report", arguments);
  check_outputs(parsed.values);
  const StoredResults results = read_named(parsed.words, parsed.values, console);
  const ResultSummary summary = summarize_results(results, chosen_margins(parsed.values));
  write_outputs(summary, parsed, console);
  const ExitStatus status = print_summary(summary, console);
  if (parsed.values[kOutput].empty()) {
    console.note("for charts, add --output=report.html.");
  }
  return status;
}

ExitStatus outliers_of_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_with_paths("outliers", arguments);
  const StoredResults results = read_named(parsed.words, parsed.values, console);
  return print_outliers(find_outliers(results, chosen_margins(parsed.values)), console);
}

ExitStatus history_of_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_with_paths("history", arguments);
  const StoredResults results = read_named(parsed.words, parsed.values, console);
  print_histories(trace_histories(results, chosen_margins(parsed.values)), console);
  return ExitStatus::kSuccess;
}

namespace fs = std::filesystem;

fs::path full_path(const fs::path& path) {
  std::error_code error;
  return fs::absolute(path, error).lexically_normal();
}

// The deepest folder that has all of the paths in it, or is one of them.
fs::path common_folder(std::span<const std::string> paths) {
  fs::path common;
  for (const fs::path path : paths) {
    std::error_code error;
    const fs::path folder =
        fs::is_directory(path, error) ? full_path(path / "x").parent_path() : full_path(path).parent_path();
    const fs::path before = std::exchange(common, "");
    const auto end = before.empty() ? folder.end() : std::ranges::mismatch(folder, before).in1;
    std::for_each(folder.begin(), end, [&](const fs::path& part) { common /= part; });
  }
  return common;
}

// Chooses the files of results, so that none is another's. A file with the very same contents is taken again,
// so importing twice adds no trials.
class ResultPlaces {
 public:
  ResultPlaces(fs::path logs, fs::path results) : logs_(std::move(logs)), results_(std::move(results)) {}

  fs::path choose(const fs::path& log, const std::string& contents) {
    const auto [entry, is_new] = stems_.try_emplace(log.string());
    if (is_new) {
      entry->second = stem_for(full_path(log).lexically_relative(logs_));
      // An earlier import has a log of that name, so the folders above tell the two apart.
      if (!last_numbers_.contains(entry->second) && !is_free(entry->second + ".json", contents)) {
        entry->second = stem_for(log.lexically_normal().relative_path());
      }
    }
    for (int64_t& number = last_numbers_[entry->second];;) {
      ++number;
      std::string path = entry->second + (number == 1 ? "" : formatted("-{}", number)) + ".json";
      // A folder's suite.json is never read as a result.
      if (!path.ends_with("/suite.json") && is_free(path, contents) && used_.insert(path).second) {
        return path;
      }
    }
  }

 private:
  static bool is_free(const fs::path& path, const std::string& contents) {
    std::error_code error;
    return !fs::exists(fs::symlink_status(path, error)) ||
           (fs::is_regular_file(path, error) && read_file_if_present(path) == contents);
  }

  // No name starts with a dot, which would hide it or lead out of the folder. Only an ending of letters is
  // dropped: that of run.2 tells it from run.3.
  std::string stem_for(fs::path log) const {
    if (lower_case(log.extension().string()).find_first_not_of(".abcdefghijklmnopqrstuvwxyz") ==
        std::string::npos) {
      log.replace_extension();
    }
    fs::path stem = results_;
    for (const fs::path& part : log) {
      if (const size_t start = part.string().find_first_not_of('.'); start != std::string::npos) {
        stem /= part.string().substr(start);
      }
    }
    return stem.string();
  }

  fs::path logs_;
  fs::path results_;
  std::map<std::string, std::string> stems_;     // by log
  std::map<std::string, int64_t> last_numbers_;  // by stem
  std::set<std::string> used_;
};

void write_imported(const fs::path& path, const std::string& contents) {
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error); error) {
    throw RunError(formatted("cannot create '{}': {}. Give another folder.", path.parent_path().string(),
                             error.message()));
  }
  if (!fs::exists(path, error)) {
    write_file(path, contents);
  }
}

ExitStatus import_stored_logs(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("import_logs", arguments, SIZE_MAX);
  const std::vector<std::string>& paths = parsed.words;
  if (std::error_code error;
      paths.size() < 2 || paths.back().empty() || fs::is_regular_file(paths.back(), error)) {
    throw UsageError("after 'import_logs', give logs or folders of them, and last a folder for the results.");
  }
  const std::span<const std::string> logs = std::span(paths).first(paths.size() - 1);
  // A file keeps the warning and no fault, so that whoever reads it can choose.
  const Reading reading = read_and_note(logs, {.keep_diverged = true, .only_logs = true}, console);
  ResultPlaces places(common_folder(logs), paths.back());
  for (const StoredResult& result : reading.results) {
    const std::string contents = format_imported_result(result);
    const fs::path path = places.choose(result.file, contents);
    write_imported(path, contents);
    const std::string fault = parse_result_file(contents, /*keep_diverged=*/false)->fault;
    console.print(
        one_line(formatted("{} -> {}: {}", result.source, path.string(),
                           fault.empty() ? speed_text(result.images_per_second) + " images/sec" : fault)));
  }
  if (reading.unreadable > 0) {
    throw RunError(formatted(
        "{} of the files could not be read, so the results are incomplete. The notes above name them.",
        reading.unreadable));
  }
  if (reading.results.empty()) {
    throw RunError("there is no log among those files whose run has no result file yet.");
  }
  return ExitStatus::kSuccess;
}

}  // namespace

Margins chosen_margins(const FlagValues& flags) {
  return {.tolerance = flags[kTolerance] / 100, .run_noise = flags[kRunNoise] / 100};
}

ExitStatus print_comparison(const Comparison& comparison, const Console& console) {
  print_findings(comparison_table(comparison), comparison_remarks(comparison), console);
  console.print("\nverdict: " + comparison_verdict(comparison));
  if (comparison.overall() >= Change::kSlower) {
    return ExitStatus::kFailedRun;
  }
  return comparison.overall() == Change::kCannotTell ? ExitStatus::kCannotTell : ExitStatus::kSuccess;
}

ExitStatus print_outliers(const std::vector<Fleet>& fleets, const Console& console) {
  for (const Fleet& fleet : fleets) {
    console.print(one_line(fleet.case_name) + ": " + fleet_summary(fleet));
    print_findings(fleet_table(fleet), fleet_remarks(fleet), console);
    console.print("");
  }
  console.print("verdict: " + one_line(outlier_verdict(fleets)));
  if (worst_status(fleets) >= NodeStatus::kSlow) {
    return ExitStatus::kFailedRun;
  }
  return worst_status(fleets) == NodeStatus::kCannotTell ? ExitStatus::kCannotTell : ExitStatus::kSuccess;
}

std::vector<Command> result_commands() {
  return {{.name = "compare",
           .usage = "BASELINE_FILE_OR_FOLDER CANDIDATE_FILE_OR_FOLDER [FLAGS]",
           .summary = "Say whether results or logs are faster, slower or the same as others.",
           .run = compare_stored,
           .flags = {&kTolerance, &kRunNoise, &kKeepDiverged, &kOutput, &kTitle}},
          {.name = "outliers",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Name the nodes that are slower than the others.",
           .run = outliers_of_stored,
           .flags = {&kTolerance, &kRunNoise, &kKeepDiverged}},
          {.name = "history",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Show each case over time, and where its speed changed.",
           .run = history_of_stored,
           .flags = {&kTolerance, &kRunNoise, &kKeepDiverged}},
          {.name = "report",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Sum up results or logs, and write them as HTML, CSV, Markdown or JUnit XML.",
           .run = report_stored,
           .flags = {&kOutput, &kTitle, &kTolerance, &kRunNoise, &kKeepDiverged}},
          {.name = "import_logs",
           .usage = "FILE_OR_FOLDER... RESULT_FOLDER",
           .summary = "Turn logs of tf_cnn_benchmarks and PerfZero into result files.",
           .run = import_stored_logs}};
}

}  // namespace cnnbench
