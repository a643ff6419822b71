#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/kernel_files.h"
#include "base/text.h"
#include "measure/machine.h"
#include "report/json_text.h"
#include "results/export/formats.h"
#include "results/stored/reader.h"
#include "suite/scratch_folder.h"
#include "suite/suite_run.h"
#include "suite/trial_loop.h"

namespace cnnbench::suite {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCasesFolder = "cases";
constexpr const char* kFingerprintFile = ".fingerprint";
constexpr const char* kReportFiles[] = {"results.csv", "results.md", "junit.xml", "report.html"};

// Empty if it is missing or damaged.
std::optional<results::SuiteManifest> read_manifest(const fs::path& folder) {
  try {
    return results::parse_suite_manifest(
        results::read_stored_text(folder / results::kSuiteManifestFile).value_or(""));
  } catch (const RunError&) {
    return std::nullopt;
  }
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

std::optional<results::StoredResult> read_trial(const fs::path& folder, bool keep_diverged) {
  try {
    results::StoredResult result = results::read_result(folder / kResultFileName, keep_diverged);
    return result.trial.status.empty() ? std::nullopt : std::optional(std::move(result));
  } catch (const RunError&) {
    return std::nullopt;  // a damaged trial is run again
  }
}

}  // namespace

SuiteFolder::SuiteFolder(fs::path path, results::SuiteManifest manifest, ResumeMode resume)
    : path_(std::move(path)),
      set_aside_folder_(path_ / kSetAsideFolder / compact_time()),
      manifest_(std::move(manifest)),
      resume_(resume) {
  create_folder(path_, "output_dir");
  if (const int error = lock_.emplace(path_ / ".lock").open_error(); error != 0) {
    throw RunError(formatted("cannot write in '{}': {}. Give another --output_dir.", path_.string(),
                             describe_errno(error)));
  }
  if (lock_->busy()) {
    throw RunError(formatted("another suite is running in '{}'. Wait for it, or give another --output_dir.",
                             path_.string()));
  }
  check_manifest();
  ScratchFolder::remove_leftovers(path_);
  std::set<fs::path> wanted;
  for (const results::ExpectedCase& one : manifest_.cases) {
    wanted.insert(path_ / one.folder);
  }
  for (const char* report : kReportFiles) {
    set_aside(path_ / report);  // or they would pass for those of this run, should it not end
  }
  for (const fs::path& one : entries_in(path_ / kCasesFolder)) {
    if (resume_ == ResumeMode::kNever || !wanted.contains(one)) {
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

void SuiteFolder::check_manifest() const {
  const std::optional<results::SuiteManifest> old = read_manifest(path_);
  if (resume_ == ResumeMode::kNever && old) {
    return;
  }
  if (!old) {
    std::vector<const char*> ours = {results::kSuiteManifestFile, kCasesFolder};
    ours.insert(ours.end(), std::begin(kReportFiles), std::end(kReportFiles));
    for (const char* name : ours) {
      if (std::error_code ignored; fs::exists(path_ / name, ignored)) {
        throw UsageError(
            formatted("'{}' has no sound {}, and its {} would be replaced. Give another --output_dir.",
                      path_.string(), results::kSuiteManifestFile, name));
      }
    }
  } else if (old->layout_version != results::kSuiteLayoutVersion) {
    throw UsageError(formatted(
        "a later version of cnnbench wrote '{}'. Give another --output_dir, or --restart.", path_.string()));
  } else if (report::json_string(old->name) !=
             report::json_string(manifest_.name)) {  // a stored name is valid UTF-8
    throw UsageError(formatted("'{}' holds the suite {}. Give another --output_dir, or --restart.",
                               path_.string(), report::json_string(old->name)));
  } else if (resume_ == ResumeMode::kIfUnfinished && old->finished) {
    // Going on would pass old figures off as today's.
    throw UsageError(
        formatted("'{}' holds a finished run of this suite. Give --restart to measure again, --resume to run "
                  "only what is missing or failed, or another --output_dir.",
                  path_.string()));
  }
}

void SuiteFolder::write_manifest(bool finished) {
  manifest_.finished = finished;
  write_file(path_ / results::kSuiteManifestFile, results::format_suite_manifest(manifest_));
}

void SuiteFolder::set_aside(const fs::path& entry) {
  if (std::error_code ignored; fs::exists(entry, ignored)) {
    move_path(entry, set_aside_folder_ / entry.lexically_relative(path_));
  }
}

fs::path SuiteFolder::case_folder(const std::string& case_name) {
  return fs::path(kCasesFolder) / folder_name_for(case_name);
}

std::map<int64_t, results::StoredResult> SuiteFolder::take_over(const std::string& case_name, int64_t trials,
                                                                const std::string& fingerprint,
                                                                bool keep_diverged) {
  std::map<int64_t, results::StoredResult> kept;
  for (const auto& [number, trial] : trial_folders_in(path_ / case_folder(case_name))) {
    std::optional<results::StoredResult> result;
    if (number <= trials && read_file_if_present(trial / kFingerprintFile) == fingerprint) {
      result = read_trial(trial, keep_diverged);
    }
    // A scheduler's signal may reach a run just before it reaches its suite.
    const bool is_final =
        result && resume_ == ResumeMode::kIfUnfinished && !result->has_warning("interrupted");
    if (is_final || (result && result->usable())) {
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

void SuiteFolder::finish(const results::StoredResults& results) {
  const results::ResultSummary summary = results::summarize_results(results);
  for (const char* report : kReportFiles) {
    write_file(path_ / report, results::export_as(*results::export_format_of(report), summary));
  }
  write_manifest(/*finished=*/true);
}

fs::path default_suite_folder(const fs::path& parent, const std::string& suite, ResumeMode resume) {
  // With the host, since the nodes of a cluster share their working directory.
  const std::string start =
      plain_file_name(suite) + "." + plain_file_name(measure::describe_machine().hostname) + ".";
  fs::path last;
  for (const fs::path& entry : entries_in(parent)) {
    last = entry.filename().string().starts_with(start) ? entry : last;
  }
  if (!last.empty() &&
      (resume == ResumeMode::kAlways || (resume == ResumeMode::kIfUnfinished &&
                                         !read_manifest(last).value_or(results::SuiteManifest()).finished))) {
    return last;
  }
  const std::string time = compact_time();
  const fs::path fresh = parent / (start + time.substr(0, time.find('.')));
  std::error_code ignored;
  return fs::exists(fresh, ignored) ? parent / (start + time) : fresh;
}

}  // namespace cnnbench::suite
