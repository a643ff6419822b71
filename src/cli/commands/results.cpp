#include "cli/commands/results.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/commands/findings.h"
#include "cli/commands/table.h"
#include "report/export/escapes.h"
#include "report/export/formats.h"
#include "report/export/wording.h"
#include "report/html/page.h"
#include "report/stored/reader.h"
#include "report/stored/result_file.h"

namespace cnnbench {
namespace {

enum class OutputFormat : uint8_t { kHtml, kCsv, kMarkdown, kJunit };

struct OutputFile {
  std::filesystem::path path;
  OutputFormat format;
};

std::vector<OutputFile> chosen_outputs(const FlagValues& flags) {
  using enum OutputFormat;
  const std::map<std::string, OutputFormat> formats = {
      {".html", kHtml}, {".htm", kHtml}, {".csv", kCsv}, {".md", kMarkdown}, {".xml", kJunit}};
  std::vector<OutputFile> outputs;
  for (const std::string& name : flags.list("output")) {
    const std::filesystem::path path = expand_home(name);
    const std::string ending = lower_case(path.extension().string());
    if (!formats.contains(ending)) {
      throw UsageError(formatted(
          "--output names '{}', whose format is unknown. End it in .html, .csv, .md, or .xml for JUnit.",
          name));
    }
    require_writable(path);
    outputs.push_back({path, formats.at(ending)});
  }
  return outputs;
}

StoredResults read_named(std::span<const std::string> paths, const ReadOptions& options,
                         const Console& console) {
  StoredResults results;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    Reading reading = read_results(expand_home(path), options);
    for (const std::string& note : reading.notes) {
      console.note(one_line(note));
    }
    for (StoredResult& result : reading.results) {
      if (seen.insert(std::filesystem::path(result.source).lexically_normal().string()).second) {
        results.push_back(std::move(result));
      }
    }
  }
  return results;
}

StoredResults read_named(std::span<const std::string> paths, const FlagValues& flags,
                         const Console& console) {
  return read_named(paths, ReadOptions{.keep_diverged = flags.boolean("keep_diverged")}, console);
}

ParsedFlags parse_with_paths(std::string_view command, std::span<const std::string> arguments) {
  ParsedFlags parsed = parse_command_flags(command, arguments, SIZE_MAX);
  if (parsed.words.empty()) {
    throw UsageError(formatted("after '{}', give result files, logs or folders of them.", command));
  }
  return parsed;
}

void write_output(const OutputFile& output, const std::string& contents, const Console& console) {
  write_file(output.path, contents);
  console.remark(formatted("Wrote {}", one_line(output.path.string())));
}

ExitStatus compare_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("compare", arguments, SIZE_MAX);
  if (parsed.words.size() != 2) {
    throw UsageError(
        "after 'compare', give two paths: the baseline and the candidate. Each is a result file, a log, or a "
        "folder of them.");
  }
  const std::vector<OutputFile> outputs = chosen_outputs(parsed.values);
  const StoredResults baseline = read_named(std::span(parsed.words).first(1), parsed.values, console);
  const StoredResults candidate = read_named(std::span(parsed.words).last(1), parsed.values, console);
  const Comparison comparison = compare_results(baseline, candidate, chosen_margins(parsed.values));
  const PageTitle title{.heading = parsed.values.text("title"), .sources = parsed.words};
  for (const OutputFile& output : outputs) {
    write_output(output,
                 output.format == OutputFormat::kHtml       ? comparison_html(comparison, title)
                 : output.format == OutputFormat::kCsv      ? comparison_csv(comparison)
                 : output.format == OutputFormat::kMarkdown ? comparison_markdown(comparison)
                                                            : comparison_junit(comparison),
                 console);
  }
  return print_comparison(comparison, console);
}

ExitStatus report_stored(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_with_paths("report", arguments);
  const std::vector<OutputFile> outputs = chosen_outputs(parsed.values);
  const StoredResults results = read_named(parsed.words, parsed.values, console);
  const PageTitle title{.heading = parsed.values.text("title"), .sources = parsed.words};
  for (const OutputFile& output : outputs) {
    write_output(output,
                 output.format == OutputFormat::kHtml
                     ? results_html(results, chosen_margins(parsed.values), title)
                 : output.format == OutputFormat::kCsv      ? results_csv(results)
                 : output.format == OutputFormat::kMarkdown ? results_markdown(results)
                                                            : results_junit(results),
                 console);
  }
  print_cases(results, console);
  if (outputs.empty()) {
    console.note("for charts, add --output=report.html.");
  }
  return ExitStatus::kSuccess;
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

// Never another's file. One with these very contents is taken again, so importing twice adds no trials.
std::filesystem::path place_for(const std::filesystem::path& folder, const StoredResult& result,
                                const std::string& contents, const std::set<std::filesystem::path>& used) {
  for (int number = 1;; ++number) {
    std::filesystem::path path =
        folder / (result.file.stem().string() + (number == 1 ? "" : formatted("-{}", number)) + ".json");
    if (std::error_code error; !used.contains(path) && (!std::filesystem::exists(path, error) ||
                                                        read_file_if_present(path) == contents)) {
      return path;
    }
  }
}

ExitStatus import_stored_logs(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("import_logs", arguments, SIZE_MAX);
  std::error_code error;
  if (parsed.words.size() < 2 || std::filesystem::is_regular_file(parsed.words.back(), error)) {
    throw UsageError("after 'import_logs', give logs or folders of them, and last a folder for the results.");
  }
  // A file keeps the warning and no fault, so that whoever reads it can choose.
  StoredResults results = read_named(std::span(parsed.words).first(parsed.words.size() - 1),
                                     ReadOptions{.keep_diverged = true}, console);
  std::erase_if(results,
                [](const StoredResult& run) { return !run.imported || run.file.extension() == ".json"; });
  if (results.empty()) {
    throw RunError("there is no log among those files, and result files need no importing.");
  }
  const std::filesystem::path folder = expand_home(parsed.words.back());
  if (std::filesystem::create_directories(folder, error); error) {
    throw RunError(
        formatted("cannot create '{}': {}. Give another folder.", folder.string(), error.message()));
  }
  std::set<std::filesystem::path> used;
  for (const StoredResult& result : results) {
    const std::string contents = format_imported_result(result);
    const std::filesystem::path path = *used.insert(place_for(folder, result, contents, used)).first;
    write_file(path, contents);
    const std::string fault = parse_result_file(contents, /*keep_diverged=*/false)->fault;
    console.print(
        one_line(formatted("{} -> {}: {}", result.source, path.string(),
                           fault.empty() ? speed_text(result.images_per_second) + " images/sec" : fault)));
  }
  return ExitStatus::kSuccess;
}

}  // namespace

std::vector<Command> result_commands() {
  return {{.name = "compare",
           .usage = "BASELINE_FILE_OR_FOLDER CANDIDATE_FILE_OR_FOLDER [FLAGS]",
           .summary = "Say whether results or logs are faster, slower or the same as others.",
           .run = compare_stored,
           .flags = "tolerance run_noise keep_diverged output title"},
          {.name = "outliers",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Name the nodes that are slower than the others.",
           .run = outliers_of_stored,
           .flags = "tolerance run_noise keep_diverged"},
          {.name = "history",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Show each case over time, and where its speed changed.",
           .run = history_of_stored,
           .flags = "tolerance run_noise keep_diverged"},
          {.name = "report",
           .usage = "FILE_OR_FOLDER... [FLAGS]",
           .summary = "Sum up results or logs, and write them as HTML, CSV, Markdown or JUnit XML.",
           .run = report_stored,
           .flags = "output title tolerance run_noise keep_diverged"},
          {.name = "import_logs",
           .usage = "FILE_OR_FOLDER... RESULT_FOLDER",
           .summary = "Turn logs of tf_cnn_benchmarks into result files.",
           .run = import_stored_logs}};
}

}  // namespace cnnbench
