#pragma once

#include <string>

#include "cli/flag_parser.h"
#include "report/console.h"
#include "run/benchmark.h"

namespace cnnbench {

// What flags without a command ask for: the benchmark, a dry run, the help or the version. Only the first has
// a result. A `model_name` stands for the model's own.
Outcome run_main_job(ParsedFlags parsed, const Console& console, const std::string& model_name = "");

}  // namespace cnnbench
