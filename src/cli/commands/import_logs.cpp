#include "cli/commands/import_logs.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/commands/table.h"
#include "results/export/escapes.h"
#include "results/export/wording.h"
#include "results/stored/reader.h"
#include "results/stored/result_file.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

fs::path full_path(const fs::path& path) {
  std::error_code error;
  return fs::absolute(path, error).lexically_normal();
}

// The deepest folder that has all of the paths in it, or is one of them.
fs::path common_folder(std::span<const fs::path> paths) {
  fs::path common;
  for (const fs::path& path : paths) {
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
  std::vector<fs::path> paths;
  std::ranges::transform(parsed.words, std::back_inserter(paths),
                         [](const std::string& word) { return expand_home(word); });
  if (std::error_code error;
      paths.size() < 2 || paths.back().empty() || fs::is_regular_file(paths.back(), error)) {
    throw UsageError("after 'import_logs', give logs or folders of them, and last a folder for the results.");
  }
  const std::span<const fs::path> logs = std::span(paths).first(paths.size() - 1);
  // A file keeps the warning and no fault, so that whoever reads it can choose.
  const Reading reading = read_results(logs, {.keep_diverged = true, .only_logs = true});
  for (const std::string& note : reading.notes) {
    console.note(one_line(note));
  }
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

Command import_logs_command() {
  return {.name = "import_logs",
          .usage = "FILE_OR_FOLDER... RESULT_FOLDER",
          .summary = "Turn logs of tf_cnn_benchmarks and PerfZero into result files.",
          .run = import_stored_logs};
}

}  // namespace cnnbench
