#pragma once

#include <filesystem>
#include <vector>

#include "report/console.h"
#include "report/convnet_report.h"
#include "run/run_config.h"
#include "run/step_loop.h"

namespace cnnbench::run {

struct ConvnetConfig {
  std::vector<report::ConvnetPhase> phases;
  std::filesystem::path csv_file;  // like json_file, not written if empty
  std::filesystem::path json_file;
};

// A phase runs the benchmark's model on the scripts' own input, with no dropout and no update.
LoopPlan convnet_plan(const RunConfig& benchmark, report::ConvnetPhase phase);

// Times each phase as convnet-benchmarks' scripts do, and prints their lines. Each phase has the benchmark's
// numbers of warm-up and timed steps.
void time_convnet(const ConvnetConfig& config, const RunConfig& benchmark, const report::Console& console);

}  // namespace cnnbench::run
