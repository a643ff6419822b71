#include "cli/commands/import_logs.h"

#include <cstdint>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/commands/table.h"
#include "report/export/escapes.h"
#include "report/export/wording.h"
#include "report/stored/reader.h"
#include "report/stored/result_file.h"

namespace cnnbench {
namespace {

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
  StoredResults results;
  std::set<std::filesystem::path> seen;
  for (const std::string& path : std::span(parsed.words).first(parsed.words.size() - 1)) {
    Reading reading = read_results(expand_home(path), {.keep_diverged = true});
    for (const std::string& note : reading.notes) {
      console.note(one_line(note));
    }
    for (StoredResult& result : reading.results) {
      if (seen.insert(std::filesystem::path(result.source).lexically_normal()).second) {
        results.push_back(std::move(result));
      }
    }
  }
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

Command import_logs_command() {
  return {.name = "import_logs",
          .usage = "FILE_OR_FOLDER... RESULT_FOLDER",
          .summary = "Turn logs of tf_cnn_benchmarks into result files.",
          .run = import_stored_logs};
}

}  // namespace cnnbench
