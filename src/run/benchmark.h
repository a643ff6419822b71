#pragma once

#include "measure/result.h"
#include "report/console.h"
#include "run/run_config.h"

namespace cnnbench::run {

struct Outcome {
  measure::Result result;
  // There is a result, but it is partial, a file could not be written or a strict run was unhealthy. The
  // console has been told why.
  bool failed = false;
};

// Prints everything from the header to the ruled total. Whatever stops the measurement itself is thrown.
// Meanwhile it handles the signals that ask it to stop: see Interruption.
Outcome run_benchmark(const RunConfig& config, const report::Console& console);

}  // namespace cnnbench::run
