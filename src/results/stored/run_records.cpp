#include "results/stored/run_records.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <list>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "base/text.h"

namespace cnnbench::results {
namespace {

using RecordOrigin = RunRecord::Origin;

// A record is tried against only so many others, which keeps the time linear.
constexpr size_t kMostPartnersTried = 8;

double speed_gap(const StoredResult& one, const StoredResult& other) {
  return std::abs(std::log(one.images_per_second / other.images_per_second));
}

bool facts_conflict(const StoredResult& one, const StoredResult& other,
                    std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* name) {
    return !one.fact(name).empty() && !other.fact(name).empty() && one.fact(name) != other.fact(name);
  });
}

bool started_apart(const StoredResult& one, const StoredResult& other, double seconds) {
  return !one.dated_by_file && !other.dated_by_file &&
         std::abs(one.unix_seconds - other.unix_seconds) > seconds;
}

// Copies into `kept` the facts that only `other` has.
void fill_gaps(StoredResult& kept, StoredResult& other) {
  for (const auto kind : {&StoredResult::configuration, &StoredResult::procedure, &StoredResult::hardware,
                          &StoredResult::software}) {
    (kept.*kind).merge(other.*kind);
  }
  if (kept.arguments.empty()) {
    kept.arguments = other.arguments;
  }
  if (kept.dated_by_file && !other.dated_by_file) {
    kept.unix_seconds = other.unix_seconds;
    kept.dated_by_file = false;
  }
  for (const measure::Warning& warning : other.warnings) {
    if (!kept.has_warning(warning.code)) {
      kept.warnings.push_back(warning);
    }
  }
}

void erase_marked(RunRecords& records, const std::vector<bool>& gone) {
  RunRecords kept;
  for (size_t i = 0; i < records.size(); ++i) {
    if (!gone[i]) {
      kept.push_back(std::move(records[i]));
    }
  }
  records = std::move(kept);
}

// The number after one of `words` in the names of a file and its folder, as in "rank.3/stdout"; else empty.
std::string number_in_path(const std::filesystem::path& file, std::initializer_list<std::string_view> words) {
  const std::string names = lower_case((file.parent_path().filename() / file.filename()).string());
  for (const std::string_view word : words) {
    const size_t at = names.rfind(word);
    const size_t start = at == std::string::npos ? at : names.find_first_not_of("-_.", at + word.size());
    if (start != std::string::npos && std::isdigit(static_cast<unsigned char>(names[start])) != 0) {
      return names.substr(start, names.find_first_not_of("0123456789", start) - start);
    }
  }
  return "";
}

// A record, with what tells which of a job's workers it is.
struct WorkerRecord {
  size_t index = 0;
  const RunRecord* record = nullptr;
  std::vector<std::string> names;  // no two workers of a job share one
  bool numbered = false;           // by a task, or by its file's name; so also across files
  std::string trial;               // as its file's name says
};

struct LoggedJob {
  std::vector<const WorkerRecord*> members;
  const WorkerRecord* reference = nullptr;  // the first member that has a speed, if any has
  std::set<std::string> names;
  int64_t workers = 0;
  int64_t processes = 0;

  bool is_full() const { return workers > 0 && processes >= workers; }
};

// `tolerance` bounds how far the totals of records differ that nothing else shows to be of one job.
bool could_join(const LoggedJob& job, const WorkerRecord& worker, double tolerance) {
  const auto& [theirs, their_origin, their_share] = *job.reference->record;
  const auto& [ours, our_origin, our_share] = *worker.record;
  const bool one_file = theirs.file == ours.file;
  if ((job.workers > 0 && job.processes + our_share.processes > job.workers) ||
      facts_conflict(theirs, ours, {"precision"}) ||
      std::ranges::any_of(worker.names, [&](const std::string& name) { return job.names.contains(name); }) ||
      (one_file && their_share.launch != our_share.launch &&
       std::min(their_share.launch, our_share.launch) > 0)) {
    return false;
  }
  // Each worker times the job by its own clock. Asynchronous ones do not even time the same steps.
  const double gap = speed_gap(theirs, ours);
  if (worker.numbered && job.reference->numbered) {
    return !(gap > (our_share.asynchronous ? 0.25 : 0.1));
  }
  if (one_file && our_share.writer >= 0) {
    const bool overlap = our_share.first_line < their_share.last_line;
    return overlap || !(gap > 0.01);
  }
  return gap <= tolerance && worker.trial == job.reference->trial && !started_apart(theirs, ours, 120);
}

// Sorts records that have the same JobShare::job into repetitions of that job.
class JobSorter {
 public:
  JobSorter(const std::vector<WorkerRecord>& workers, double tolerance) : tolerance_(tolerance) {
    for (const WorkerRecord& worker : workers) {
      add(worker);
    }
  }

  const std::vector<LoggedJob>& jobs() const { return jobs_; }

 private:
  // Logs may be kept job by job, or worker by worker. So the latest open jobs are tried, and the earliest
  // that lack this worker.
  std::set<size_t> jobs_to_try(const WorkerRecord& worker) {
    const std::string name = worker.names.empty() ? "" : worker.names.front();
    size_t& first = first_without_[name];
    auto early = open_.lower_bound(first);
    for (; early != open_.end() && jobs_[*early].names.contains(name); ++early) {
      first = *early + 1;
    }
    std::set<size_t> numbers;
    auto late = open_.rbegin();
    for (size_t i = 0; i < kMostPartnersTried && late != open_.rend(); ++i) {
      numbers.insert(*late++);
      if (early != open_.end()) {
        numbers.insert(*early++);
      }
    }
    return numbers;
  }

  void add(const WorkerRecord& worker) {
    const StoredResult& ours = worker.record->result;
    const auto distance = [&](size_t number) {
      const WorkerRecord& reference = *jobs_[number].reference;
      const StoredResult& theirs = reference.record->result;
      const bool ended_before =
          theirs.file == ours.file && reference.record->share.last_line < worker.record->share.first_line;
      const double gap = speed_gap(theirs, ours);
      return std::tuple(theirs.file != ours.file, ended_before, reference.trial != worker.trial,
                        theirs.file.parent_path() != ours.file.parent_path(),
                        std::isnan(gap) ? static_cast<double>(theirs.usable() != ours.usable()) : gap);
    };
    std::set<size_t> fitting = jobs_to_try(worker);
    std::erase_if(fitting, [&](size_t number) { return !could_join(jobs_[number], worker, tolerance_); });
    const size_t number = fitting.empty() ? jobs_.size() : std::ranges::min(fitting, {}, distance);
    LoggedJob& job = fitting.empty() ? jobs_.emplace_back() : jobs_[number];
    job.members.push_back(&worker);
    if (job.reference == nullptr || (!job.reference->record->result.usable() && ours.usable())) {
      job.reference = &worker;
    }
    job.names.insert(worker.names.begin(), worker.names.end());
    job.workers = std::max(job.workers, worker.record->share.workers);
    job.processes += worker.record->share.processes;
    if (job.is_full()) {
      open_.erase(number);
    } else {
      open_.insert(number);
    }
  }

  double tolerance_;
  std::vector<LoggedJob> jobs_;
  std::set<size_t> open_;
  std::map<std::string, size_t> first_without_;  // by a worker's name: no open job before this lacks it
};

std::vector<WorkerRecord> name_workers(const RunRecords& records, const std::vector<size_t>& indices) {
  const auto rank_in_path = [&](size_t index) {
    return number_in_path(records[index].result.file, {"rank", "worker", "task"});
  };
  const std::string first_rank = rank_in_path(indices.front());
  const bool paths_tell =
      std::ranges::any_of(indices, [&](size_t index) { return rank_in_path(index) != first_rank; });
  std::vector<WorkerRecord> workers;
  for (const size_t index : indices) {
    const RunRecord& record = records[index];
    WorkerRecord& worker = workers.emplace_back(
        WorkerRecord{.index = index,
                     .record = &record,
                     .trial = number_in_path(record.result.file, {"trial", "run", "repeat", "rep"})});
    for (const int64_t task : record.share.tasks) {
      worker.names.push_back(formatted("task {}", task));
    }
    if (const std::string rank = rank_in_path(index); worker.names.empty() && paths_tell && !rank.empty()) {
      worker.names.push_back(formatted("file {} {}", rank, record.share.writer));
    }
    worker.numbered = !worker.names.empty();
    if (!worker.numbered && record.share.writer >= 0) {
      worker.names.push_back(formatted("speaker {} {}", record.share.writer, record.result.file.string()));
    }
  }
  return workers;
}

// The merged record takes the place of the job's first member.
void merge_job(const LoggedJob& job, RunRecords& records, std::vector<bool>& gone) {
  const WorkerRecord* chief = std::ranges::min(job.members, {}, [](const WorkerRecord* member) {
    const JobShare& share = member->record->share;
    return std::tuple(!member->record->result.usable(), share.workers == 0,
                      share.tasks.empty() ? 0 : *share.tasks.begin());
  });
  RunRecord merged = *chief->record;
  for (const WorkerRecord* member : job.members) {
    StoredResult& result = records[member->index].result;
    // The others go on without an asynchronous worker, and their total is then that of a smaller job.
    if (merged.share.asynchronous && merged.result.usable() && !result.usable()) {
      merged.result.fault = "one of its workers did not finish";
    }
    if (member->record->share.workers != merged.share.workers) {
      result.configuration.clear();
    }
    fill_gaps(merged.result, result);
    gone[member->index] = member != job.members.front();
  }
  records[job.members.front()->index] = std::move(merged);
}

bool is_rounded(double speed) { return std::abs(100 * speed - std::round(100 * speed)) < 1e-6; }

// Of two records whose speeds print alike.
bool could_be_one_run(const StoredResult& one, const StoredResult& other) {
  constexpr double kDay = 86400;  // a log's time may be of any zone, or only a date
  if (facts_conflict(one, other, {"model", "mode", "batch_size", "precision"}) ||
      started_apart(one, other, 2 * kDay) ||
      (!one.trial.case_name.empty() && !other.trial.case_name.empty() &&
       one.trial.case_name != other.trial.case_name)) {
    return false;
  }
  if (one.fact("mode") != "training_and_evaluation" && !is_rounded(one.images_per_second) &&
      !is_rounded(other.images_per_second) && speed_gap(one, other) > 1e-7) {
    return false;
  }
  // The first step line has one decimal. In a cluster it may be any worker's.
  const auto first_speed = [](const StoredResult& run) {
    const bool known = !run.step_seconds.empty() && run.fact("workers").empty() &&
                       (run.step_numbers.empty() || run.step_numbers.front() == 1);
    return known ? static_cast<double>(run.global_batch_size) / run.step_seconds.front() : kNoFigure;
  };
  return !(std::abs(first_speed(one) - first_speed(other)) > 0.06 + 1e-4 * first_speed(one));
}

// Records that may be of one run share a key, which is empty for one that cannot be matched in that way.
enum class RecordMatch : uint8_t { kSpeedAndFolder, kSpeed, kFolderAlone };

std::string matching_key(const StoredResult& run, RecordMatch match, RecordOrigin lesser) {
  const std::string folder = run.file.parent_path().string();
  if (match == RecordMatch::kFolderAlone) {
    // A run that failed or also evaluated has no one speed that all of its files give.
    const bool applies = !run.usable() || run.fact("mode") == "training_and_evaluation";
    return !applies ? ""
                    : folder + "/" + (lesser == RecordOrigin::kConsoleLog ? run.file.stem().string() : "");
  }
  const std::string speed =
      std::isnan(run.images_per_second) ? run.fault : formatted("{:.2f}", run.images_per_second);
  return match == RecordMatch::kSpeed ? speed : speed + " " + folder;
}

void absorb_record(RunRecord& kept, RunRecord& lesser) {
  if (kept.origin == RecordOrigin::kResultFile) {
    return;
  }
  StoredResult& result = kept.result;
  fill_gaps(result, lesser.result);
  if (lesser.origin < RecordOrigin::kPerfZeroSummary || !result.trial.case_name.empty()) {
    return;
  }
  if (result.fact("device") == "cpu") {
    result.hardware.erase("gpu");  // PerfZero lists the machine's, used or not
  }
  result.trial = lesser.result.trial;
  result.label = lesser.result.label;
  result.host = lesser.result.host;
  result.peak_memory_bytes = lesser.result.peak_memory_bytes;
  result.fault = lesser.result.usable() ? result.fault : lesser.result.fault;
  if (kept.origin == RecordOrigin::kBenchmarkLog) {
    result.file = lesser.result.file;
    result.source = lesser.result.source;
  }
}

void absorb_kind(RecordOrigin lesser, RunRecords& records, std::vector<bool>& gone) {
  std::vector<bool> matched(records.size());
  for (const RecordMatch match :
       {RecordMatch::kSpeedAndFolder, RecordMatch::kSpeed, RecordMatch::kFolderAlone}) {
    std::map<std::string, std::list<size_t>> fuller;
    for (size_t i = 0; i < records.size(); ++i) {
      if (!gone[i] && !matched[i] && records[i].origin < lesser) {
        fuller[matching_key(records[i].result, match, lesser)].push_back(i);
      }
    }
    fuller.erase("");
    for (size_t i = 0; i < records.size() && !fuller.empty(); ++i) {
      if (gone[i] || records[i].origin != lesser) {
        continue;
      }
      std::list<size_t>& partners = fuller[matching_key(records[i].result, match, lesser)];
      for (const size_t partner : partners | std::views::take(kMostPartnersTried)) {
        if (could_be_one_run(records[partner].result, records[i].result)) {
          absorb_record(records[partner], records[i]);
          gone[i] = matched[partner] = true;
          partners.erase(std::ranges::find(partners, partner));
          break;
        }
      }
    }
  }
}

}  // namespace

void merge_workers(RunRecords& records) {
  std::map<std::string, std::vector<size_t>> by_job;
  for (size_t i = 0; i < records.size(); ++i) {
    if (!records[i].share.job.empty()) {
      by_job[records[i].share.job].push_back(i);
    }
  }
  std::vector<bool> gone(records.size());
  for (const auto& [job, indices] : by_job) {
    const std::vector<WorkerRecord> workers = name_workers(records, indices);
    // Totals within 1% may also be one rank's in several trials, unless they add up to whole jobs.
    JobSorter sorter(workers, 0.01);
    if (!std::ranges::all_of(sorter.jobs(), [](const LoggedJob& one) {
          return one.is_full() || !one.reference->record->result.usable();
        })) {
      sorter = JobSorter(workers, 0.001);
    }
    for (const LoggedJob& one : sorter.jobs()) {
      merge_job(one, records, gone);
    }
  }
  erase_marked(records, gone);
}

void merge_kinds_of_file(RunRecords& records) {
  std::vector<bool> gone(records.size());
  for (const RecordOrigin lesser : {RecordOrigin::kConsoleLog, RecordOrigin::kBenchmarkLog,
                                    RecordOrigin::kPerfZeroSummary, RecordOrigin::kPerfZeroLog}) {
    if (std::ranges::count(records, lesser, &RunRecord::origin) > 0) {
      absorb_kind(lesser, records, gone);
    }
  }
  // PerfZero writes each summary to its console, to its log and to a file of its own.
  std::set<std::string> summaries;
  for (const bool absorbed : {true, false}) {
    for (size_t i = 0; i < records.size(); ++i) {
      const auto& [result, origin, share] = records[i];
      if (gone[i] == absorbed &&
          (origin == RecordOrigin::kPerfZeroSummary || origin == RecordOrigin::kPerfZeroLog)) {
        const bool is_new =
            summaries
                .insert(formatted("{} {} {} {} {}", result.trial.case_name, result.trial.number, result.host,
                                  result.unix_seconds, result.images_per_second))
                .second;
        gone[i] = absorbed || (!is_new && origin == RecordOrigin::kPerfZeroLog && !result.host.empty());
      }
    }
  }
  erase_marked(records, gone);
}

}  // namespace cnnbench::results
