#include "cli/commands/results.h"

#include <cstdint>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/commands/findings.h"
#include "cli/commands/import_logs.h"
#include "cli/commands/table.h"
#include "results/export/escapes.h"
#include "results/export/formats.h"
#include "results/html/page.h"
#include "results/stored/reader.h"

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

StoredResults read_named(std::span<const std::string> paths, const FlagValues& flags,
                         const Console& console) {
  std::vector<std::filesystem::path> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) {
    files.push_back(expand_home(path));
  }
  Reading reading = read_results(files, {.keep_diverged = flags.boolean("keep_diverged")});
  for (const std::string& note : reading.notes) {
    console.note(one_line(note));
  }
  return std::move(reading.results);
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
  const Margins margins = chosen_margins(parsed.values);
  for (const OutputFile& output : outputs) {
    write_output(output,
                 output.format == OutputFormat::kHtml       ? results_html(results, margins, title)
                 : output.format == OutputFormat::kCsv      ? results_csv(results, margins)
                 : output.format == OutputFormat::kMarkdown ? results_markdown(results, margins)
                                                            : results_junit(results, margins),
                 console);
  }
  const ExitStatus status = print_survey(survey_results(results, margins), console);
  if (outputs.empty()) {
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
          import_logs_command()};
}

}  // namespace cnnbench
