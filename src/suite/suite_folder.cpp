#include "suite/suite_folder.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/kernel_files.h"
#include "base/text.h"
#include "base/wall_time.h"
#include "measure/machine.h"
#include "report/json_text.h"
#include "results/export/formats.h"
#include "results/html/page.h"
#include "results/stored/modest_json.h"
#include "results/stored/reader.h"
#include "suite/scratch_folder.h"
#include "suite/trial_runner.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;
using Manifest = nlohmann::ordered_json;

// Rises only if a file or a key has to change its meaning.
constexpr int kLayoutVersion = 1;
constexpr const char* kCasesFolder = "cases";
constexpr const char* kFingerprintFile = ".fingerprint";

struct ReportFile {
  const char* name;
  std::string (*format)(const StoredResults&, const Margins&);
};

constexpr ReportFile kReportFiles[] = {
    {"results.csv", results_csv},
    {"results.md", results_markdown},
    {"junit.xml", results_junit},
    {"report.html", [](const StoredResults& results, const Margins& margins) {
       return results_html(results, margins, {});
     }}};

// Empty if it is missing or damaged.
Manifest read_manifest(const fs::path& folder) {
  try {
    Manifest json = parse_modest_json(read_stored_text(folder / kSuiteManifestFile).value_or(""));
    return json.is_object() && json.contains("layout_version") ? json : Manifest::object();
  } catch (const RunError&) {
    return Manifest::object();
  }
}

bool is_unfinished(Manifest manifest) { return manifest["finished"] == false; }

// As a manifest holds it, which can only be in UTF-8.
Manifest as_stored(const std::string& text) {
  return Manifest::parse(Manifest(text).dump(-1, ' ', false, Manifest::error_handler_t::replace));
}

// Sorted, and not disturbed by moving them.
std::set<fs::path> entries_in(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

// By number.
std::map<int64_t, fs::path> trial_folders_in(const fs::path& case_folder) {
  std::map<int64_t, fs::path> trials;
  for (const int64_t number : numbered_entries(case_folder, "trial-")) {
    const fs::path folder = case_folder / trial_folder_name(number);
    if (std::error_code ignored; number > 0 && fs::exists(folder, ignored)) {
      trials.emplace(number, folder);
    }
  }
  return trials;
}

// "20181109T170405.123456Z"
std::string compact_time() {
  std::string time = utc_timestamp();
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return time;
}

std::string plain_file_name(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return text.substr(0, 64);
}

std::optional<StoredResult> read_trial(const fs::path& folder, bool keep_diverged) {
  try {
    StoredResult result =
        read_results(folder / kResultFileName, {.keep_diverged = keep_diverged}).results.front();
    return result.trial.status.empty() ? std::nullopt : std::optional(std::move(result));
  } catch (const RunError&) {
    return std::nullopt;  // a damaged trial is run again
  }
}

}  // namespace

SuiteFolder::SuiteFolder(fs::path path, std::string suite, std::vector<ExpectedCase> cases, Reuse reuse)
    : path_(std::move(path)),
      attic_(path_ / kSetAsideFolder / compact_time()),
      suite_(std::move(suite)),
      cases_(std::move(cases)),
      reuse_(reuse),
      lock_(nullptr, std::fclose) {
  create_folder(path_, "output_dir");
  lock();
  check_manifest();
  ScratchFolder::remove_leftovers(path_);
  std::set<fs::path> wanted;
  for (const ExpectedCase& one : cases_) {
    wanted.insert(path_ / one.folder);
  }
  for (const ReportFile& report : kReportFiles) {
    set_aside(path_ / report.name);  // or they would pass for those of this run, should it not end
  }
  for (const fs::path& one : entries_in(path_ / kCasesFolder)) {
    if (reuse_ == Reuse::kNothing || !wanted.contains(one)) {
      const std::map<int64_t, fs::path> trials = trial_folders_in(one);
      for (const auto& [number, trial] : trials) {
        set_aside(trial);
      }
      trials_set_aside_ += std::ssize(trials);
      if (!trials.empty()) {
        rmdir(one.c_str());  // unless it holds something else
      }
    }
  }
  write_manifest(/*finished=*/false);
}

// The kernel lets go of it however the process ends. Some network file systems have no locks at all.
void SuiteFolder::lock() {
  lock_.reset(std::fopen((path_ / ".lock").c_str(), "ae"));
  if (!lock_) {
    throw RunError(formatted("cannot write in '{}': {}. Give another --output_dir.", path_.string(),
                             describe_errno(errno)));
  }
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw RunError(formatted("another suite is running in '{}'. Wait for it, or give another --output_dir.",
                             path_.string()));
  }
}

void SuiteFolder::check_manifest() const {
  Manifest manifest = read_manifest(path_);
  if (reuse_ == Reuse::kNothing && !manifest.empty()) {
    return;
  }
  if (manifest.empty()) {
    std::vector<const char*> ours = {kSuiteManifestFile, kCasesFolder};
    std::ranges::transform(kReportFiles, std::back_inserter(ours), &ReportFile::name);
    for (const char* name : ours) {
      if (std::error_code ignored; fs::exists(path_ / name, ignored)) {
        throw UsageError(
            formatted("'{}' has no sound {}, and its {} would be replaced. Give another --output_dir.",
                      path_.string(), kSuiteManifestFile, name));
      }
    }
  } else if (manifest["layout_version"] != kLayoutVersion) {
    throw UsageError(formatted(
        "a later version of cnnbench wrote '{}'. Give another --output_dir, or --restart.", path_.string()));
  } else if (manifest["name"] != as_stored(suite_)) {
    throw UsageError(formatted("'{}' holds the suite {}. Give another --output_dir, or --restart.",
                               path_.string(), manifest["name"].dump()));
  } else if (reuse_ == Reuse::kIfUnfinished && !is_unfinished(manifest)) {
    // Going on would pass old figures off as today's.
    throw UsageError(
        formatted("'{}' holds a finished run of this suite. Give --restart to measure again, --resume to run "
                  "only what is missing or failed, or another --output_dir.",
                  path_.string()));
  }
}

void SuiteFolder::write_manifest(bool finished) const {
  Manifest json;
  json["layout_version"] = kLayoutVersion;
  json["name"] = suite_;
  json["finished"] = finished;
  for (const ExpectedCase& one : cases_) {
    Manifest& entry = json["cases"].emplace_back();
    entry["name"] = one.name;
    entry["folder"] = one.folder.string();
    entry["trials"] = one.trials;
  }
  write_file(path_ / kSuiteManifestFile, json_file_text(json));
}

void SuiteFolder::set_aside(const fs::path& entry) {
  if (std::error_code ignored; fs::exists(entry, ignored)) {
    move_path(entry, attic_ / entry.lexically_relative(path_));
  }
}

fs::path SuiteFolder::case_folder(const std::string& case_name) {
  return fs::path(kCasesFolder) / folder_name_for(case_name);
}

std::map<int64_t, StoredResult> SuiteFolder::take_over(const std::string& case_name, int64_t trials,
                                                       const std::string& fingerprint, bool keep_diverged) {
  std::map<int64_t, StoredResult> kept;
  for (const auto& [number, trial] : trial_folders_in(path_ / case_folder(case_name))) {
    std::optional<StoredResult> result;
    if (number <= trials && read_file_if_present(trial / kFingerprintFile) == fingerprint) {
      result = read_trial(trial, keep_diverged);
    }
    // A scheduler's signal may reach a run just before it reaches its suite.
    const bool is_final = result && reuse_ == Reuse::kIfUnfinished &&
                          std::ranges::count(result->warnings, "interrupted", &Warning::code) == 0;
    if (is_final || (result && result->sound())) {
      kept.emplace(number, std::move(*result));
    } else {
      set_aside(trial);
      ++trials_set_aside_;
    }
  }
  return kept;
}

void SuiteFolder::stamp(const fs::path& trial_folder, const std::string& fingerprint) {
  write_file(trial_folder / kFingerprintFile, fingerprint);
}

void SuiteFolder::finish(const StoredResults& results) {
  for (const ReportFile& report : kReportFiles) {
    write_file(path_ / report.name, report.format(results, {}));
  }
  write_manifest(/*finished=*/true);
}

fs::path default_suite_folder(const fs::path& parent, const std::string& suite, Reuse reuse) {
  // With the host, since the nodes of a cluster share their working directory.
  const std::string start = plain_file_name(suite) + "." + plain_file_name(describe_machine().hostname) + ".";
  fs::path last;
  for (const fs::path& entry : entries_in(parent)) {
    last = entry.filename().string().starts_with(start) ? entry : last;
  }
  if (!last.empty() && (reuse == Reuse::kMeasurements ||
                        (reuse == Reuse::kIfUnfinished && is_unfinished(read_manifest(last))))) {
    return last;
  }
  const std::string time = compact_time();
  const fs::path fresh = parent / (start + time.substr(0, time.find('.')));
  std::error_code ignored;
  return fs::exists(fresh, ignored) ? parent / (start + time) : fresh;
}

}  // namespace cnnbench
