#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/run_records.h"

namespace cnnbench {

// The files of PerfZero, and the two of --benchmark_log_dir, which PerfZero's benchmarks also write. Each
// function throws a RunError that gives the reason and the remedy, and leaves it to the caller to name the
// file.

struct LoggerReading {
  RunRecords records;
  std::vector<std::string> remarks;  // on what has no record; each goes after the file's name
  bool only_serves = false;          // it is the log of a parameter server
};

bool is_perfzero_summary(std::string_view text);
LoggerReading read_perfzero_summary(std::string_view text);

// From perfzero.log or PerfZero's console output, which have each summary in them. Nothing from other text.
LoggerReading read_perfzero_log(std::string_view text);

bool is_benchmark_run_log(std::string_view text);
bool is_metric_log(std::string_view text);
// The last run, since each run adds to metric.log but replaces benchmark_run.log. `kept_runs` of the earlier
// ones have files of their own.
LoggerReading read_benchmark_log(std::string_view run_text, std::string_view metrics_text,
                                 int64_t kept_runs = 0);

}  // namespace cnnbench
