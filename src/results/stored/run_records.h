#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// Which processes of a job a record covers.
struct JobShare {
  std::string job;        // equal for all workers of a job, and for its repetitions; empty for a lone process
  int64_t workers = 0;    // in the job; 0 if unknown
  int64_t processes = 1;  // that this record stands for
  std::set<int64_t> tasks;
  bool asynchronous = false;
  // Within its log:
  int64_t writer = -1;  // -1 if no prefix tells processes apart
  int64_t launch = 0;   // the number of the mpirun line that started it, or 0
  int64_t first_line = 0;
  int64_t last_line = 0;
};

// What one file says of one run. A run may have left several: a log for each worker, and files of several
// kinds.
struct RunRecord {
  // From the most detailed kind of file to the least.
  enum class Origin : uint8_t {
    kResultFile,
    kConsoleLog,
    kBenchmarkLog,
    kPerfZeroSummary,
    kPerfZeroLog,
    kNothing
  };

  StoredResult result;
  Origin origin = Origin::kConsoleLog;
  JobShare share;
};

using RunRecords = std::vector<RunRecord>;

// Every worker of a job prints the total of all, so their records become one, with the chief's figures.
void merge_workers(RunRecords& records);

// Keeps the fullest of the records that files of different kinds have of one run, and adds to it what only
// the others say. Their faults must have been found.
void merge_kinds_of_file(RunRecords& records);

// The files of PerfZero, and the two of --benchmark_log_dir, which PerfZero's benchmarks also write. Each
// function throws a RunError that gives the reason and the remedy, and leaves it to the caller to name the
// file.

struct FileContents {
  RunRecords records;
  std::vector<std::string> remarks;  // on what has no record; each goes after the file's name
  bool only_serves = false;          // it is the log of a parameter server
};

bool is_perfzero_summary(std::string_view text);
FileContents read_perfzero_summary(std::string_view text);

// From perfzero.log or PerfZero's console output, which have each summary in them. Nothing from other text.
FileContents read_perfzero_log(std::string_view text);

bool is_benchmark_run_log(std::string_view text);
bool is_metric_log(std::string_view text);
// The last run, since each run adds to metric.log but replaces benchmark_run.log. `kept_runs` of the earlier
// ones have files of their own.
FileContents read_benchmark_log(std::string_view run_text, std::string_view metrics_text,
                                int64_t kept_runs = 0);

}  // namespace cnnbench::results
