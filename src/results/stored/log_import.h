#pragma once

#include <string_view>

#include "results/stored/run_records.h"

namespace cnnbench {

// What the processes in a log of tf_cnn_benchmarks or cnnbench say of their runs, in order, or nothing if it
// is no such log. If it is one but cannot be read, throws a RunError that gives the reason and the remedy,
// and leaves it to the caller to name the file.
RunRecords read_console_log(std::string_view text);

}  // namespace cnnbench
