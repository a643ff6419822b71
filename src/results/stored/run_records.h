#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

// Which processes of a job a record speaks for.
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
  // From the kind that says most to the one that says least.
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

}  // namespace cnnbench
