#include "report/stored/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <span>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "report/stored/log_import.h"
#include "report/stored/result_file.h"
#include "report/stored/run_facts.h"
#include "report/stored/suite_manifest.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestStoredFile = 256 << 20;

bool is_named_json(const fs::path& file) { return strcasecmp(file.extension().c_str(), ".json") == 0; }

bool mentions_schema(std::string_view text) {
  return text.find("\"schema_version\"") != std::string_view::npos;
}

void stamp(StoredResult& result, const fs::path& file) {
  result.file = file;
  result.source = file.string();
  if (!(result.unix_seconds > 0 && result.unix_seconds < 1e11)) {
    result.unix_seconds = unix_seconds_in(file.filename().string() + " " + file.parent_path().string());
  }
  if (struct stat status{}; std::isnan(result.unix_seconds)) {
    result.unix_seconds = stat(file.c_str(), &status) == 0 ? static_cast<double>(status.st_mtime) : 0;
    result.dated_by_file = true;
  }
}

// None if the file is something else. `expected`: it must be a result, if it is JSON at all.
StoredResults read_stored_file(const fs::path& file, const ReadOptions& options, bool expected) {
  const std::optional<std::string> text = read_stored_text(file, expected);
  if (is_named_json(file) && (!text || trim(*text).empty())) {
    throw RunError("it is empty or not text. Copy it again, or repeat the run.");
  }
  if (!text) {
    return {};
  }
  const std::string_view body = trim(*text);
  // A log may also start with a brace.
  const bool is_json = body.starts_with('{') && mentions_schema(body);
  StoredResults results;
  if (is_json || (is_named_json(file) && expected && body.find("images/sec") == std::string_view::npos)) {
    if (std::optional<StoredResult> result = parse_result_file(body, options.keep_diverged)) {
      results.push_back(std::move(*result));
    }
  } else {
    results = import_log(*text);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    find_fault(results[i], options.keep_diverged);
    stamp(results[i], file);
    results[i].source += results.size() > 1 ? formatted(" (run {})", i + 1) : "";
  }
  return results;
}

class FolderReader {
 public:
  explicit FolderReader(const ReadOptions& options) : options_(options) {}

  void read(const fs::path& folder) {
    std::error_code error;
    if (!visited_.insert(fs::canonical(folder, error)).second) {
      return;
    }
    std::vector<fs::path> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      entries.push_back(entry->path());
    }
    if (error) {
      return add_unreadable(folder, error.message() + ". Check its permissions.");
    }
    std::ranges::sort(
        entries, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
    // A suite keeps each trial's console output beside its result.
    const bool is_trial =
        folder.filename().string().starts_with("trial-") && fs::exists(folder / "result.json", error);
    const size_t first = reading_.results.size();
    for (const fs::path& entry : entries) {
      if (entry.filename().string().starts_with('.') || (is_trial && entry.filename() != "result.json")) {
        continue;
      }
      if (fs::is_directory(entry, error)) {
        read(entry);
      } else if (!is_own_export(entry)) {
        read_file(entry);
      }
    }
    if (fs::is_regular_file(folder / "suite.json", error)) {
      add_missing_trials(folder, first);
    }
  }

  Reading finish() {
    drop_logs_of_stored_runs();
    if (!strays_.empty()) {
      const size_t count = strays_.size();
      strays_.resize(std::min<size_t>(count, 3));
      reading_.notes.push_back(formatted("passed over {} with no result or log: '{}'{}.",
                                         count == 1 ? "a file" : formatted("{} files", count),
                                         join(strays_, "', '"), count > strays_.size() ? " and more" : ""));
    }
    return std::move(reading_);
  }

 private:
  static bool is_own_export(const fs::path& file) {
    constexpr std::array kEndings = {".csv", ".md", ".xml", ".html"};
    return std::ranges::count(kEndings, file.extension().string()) > 0 || file.filename() == "suite.json";
  }

  void add_unreadable(const fs::path& path, const std::string& reason) {
    reading_.notes.push_back(formatted("cannot read '{}': {}", path.string(), reason));
    StoredResult& result = reading_.results.emplace_back();
    result.fault = "unreadable: " + reason.substr(0, reason.find(". "));
    stamp(result, path);
  }

  // A node that hung or died leaves no trial, and must not pass for that. The suite's own results start at
  // `first`.
  void add_missing_trials(const fs::path& suite, size_t first) {
    std::optional<std::vector<ExpectedCase>> planned;
    try {
      planned = cases_of_unfinished_suite(read_stored_text(suite / "suite.json").value_or(""));
    } catch (const RunError& error) {
      return add_unreadable(suite / "suite.json", error.what());
    }
    if (!planned) {
      return;
    }
    reading_.notes.push_back(formatted("the suite in '{}' did not finish.", suite.string()));
    std::map<fs::path, int64_t> found;
    for (const StoredResult& run : std::span(reading_.results).subspan(first)) {
      ++found[run.file.parent_path().parent_path()];
    }
    for (const ExpectedCase& one : *planned) {
      if (const int64_t count = found[suite / one.folder]; count < one.trials) {
        StoredResult missing{.fault = "its suite did not finish",
                             .trial = {.case_name = one.name, .number = count + 1}};
        stamp(missing, suite / one.folder / formatted("trial-{}", count + 1) / "result.json");
        reading_.results.push_back(std::move(missing));
      }
    }
  }

  void read_file(const fs::path& file) {
    StoredResults results;
    try {
      // Reading a pipe or a device could wait for ever.
      if (std::error_code error; fs::is_regular_file(file, error) || !fs::exists(file, error)) {
        results = read_stored_file(file, options_, file.filename() == "result.json");
      }
    } catch (const RunError& error) {
      if (is_named_json(file)) {
        return add_unreadable(file, error.what());
      }
      return reading_.notes.push_back(formatted("passed over '{}': {}", file.string(), error.what()));
    }
    if (results.empty()) {
      strays_.push_back(file.string());
    }
    std::ranges::move(results, std::back_inserter(reading_.results));
  }

  // A run that left both a result file and a log is still one run.
  void drop_logs_of_stored_runs() {
    const auto is_log = [](const StoredResult& run) { return run.imported && !is_named_json(run.file); };
    const auto print = [](const StoredResult& run) {
      return formatted("{} {} {:.2f}", run.fact("model"), run.global_batch_size, run.images_per_second);
    };
    std::multiset<std::string> stored;
    for (const StoredResult& run : reading_.results) {
      if (!is_log(run)) {
        stored.insert(print(run));
      }
    }
    std::erase_if(reading_.results, [&](const StoredResult& run) {
      return is_log(run) && !stored.extract(print(run)).empty();
    });
  }

  ReadOptions options_;
  Reading reading_;
  std::set<fs::path> visited_;
  std::vector<std::string> strays_;
};

}  // namespace

// PowerShell's > writes UTF-16, of which only the ASCII is kept.
std::optional<std::string> read_stored_text(const fs::path& file, bool expected) {
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  std::string chunk(1 << 16, '\0');
  std::error_code no_size;
  const uintmax_t size = fs::file_size(file, no_size);
  for (bool wide = false; stream;) {
    const std::string_view part(chunk.data(), stream.read(chunk.data(), std::ssize(chunk)).gcount());
    if (text.empty()) {
      if (part.starts_with("\x1F\x8B")) {
        throw RunError("it is compressed. Unpack it with gunzip, or give <(zcat FILE).");
      }
      wide = part.starts_with("\xFF\xFE") || part.starts_with("\xFE\xFF");
      if (!wide && part.substr(0, 256).find('\0') != std::string_view::npos) {
        return std::nullopt;
      }
    }
    if (text.size() + part.size() > kLargestStoredFile || (!no_size && size > kLargestStoredFile)) {
      if (!expected && text.empty() && is_named_json(file) && !mentions_schema(part)) {
        return std::string(part);  // enough to see that it is something else, such as a trace
      }
      throw RunError(formatted("it is larger than {}, as no result is. Of a log, keep the lines that matter.",
                               format_bytes(kLargestStoredFile)));
    }
    text += part;
    if (wide && stream.eof()) {
      std::erase_if(text, [](char c) { return c == '\0' || static_cast<unsigned char>(c) > 127; });
    }
  }
  if (!stream.eof()) {
    throw RunError(describe_errno(errno) + ". Check the path, which starts from the working directory.");
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : std::move(text);
}

Reading read_results(const fs::path& path, const ReadOptions& options) {
  constexpr std::string_view kRemedy =
      "Give what --json or a suite wrote, or the output of tf_cnn_benchmarks.";
  Reading reading;
  if (std::error_code error; fs::is_directory(path, error)) {
    FolderReader reader(options);
    reader.read(path);
    reading = reader.finish();
  } else {
    try {
      reading.results = read_stored_file(path, options, /*expected=*/true);
    } catch (const RunError& failure) {
      throw RunError(formatted("cannot read '{}': {}", path.string(), failure.what()));
    }
  }
  if (reading.results.empty()) {
    throw RunError(formatted("'{}' holds no result and no log of a run. {}", path.string(), kRemedy));
  }
  return reading;
}

}  // namespace cnnbench
