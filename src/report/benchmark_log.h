#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "measure/run_setup.h"

namespace cnnbench::report {

// The two files of --benchmark_log_dir, in the form of TensorFlow's BenchmarkFileLogger.

// A line of metric.log, stamped with the present time.
std::string format_metric(std::string_view name, double value, int64_t step);

struct RunSurroundings {
  std::string test_id;
  int64_t workers = 1;
  std::string cpu_name;
  int64_t cpus = 0;
  int64_t memory_bytes = 0;
  int64_t available_memory_bytes = 0;
  std::vector<std::string> environment;  // NAME=VALUE
};

// benchmark_run.log. Of the environment it records only TensorFlow's own settings: other programs keep tokens
// and passwords in variables that start with TF_ too.
std::string format_benchmark_run(const measure::RunSetup& setup, const RunSurroundings& surroundings);

}  // namespace cnnbench::report
