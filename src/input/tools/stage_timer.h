#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "input/batch.h"
#include "input/data_files.h"
#include "input/dataset.h"

namespace cnnbench::input {

struct StageTimerConfig {
  std::shared_ptr<const DataFiles> files;
  Split split = Split::kTraining;
  PipelineOptions pipeline;
  BatchShape shape;
  uint64_t seed = 0;
  double seconds = 0;  // for each of three measurements: reading, the stages that compute, and all together
};

// In images a second, were a stage to have all the threads to itself.
struct StageRates {
  int threads = 0;
  double read = 0;
  double read_bytes = 0;  // a second
  double decode = 0;
  double resize = 0;
  std::optional<double> distort;
  double pipeline = 0;

  // Of the stages after reading, which share the threads.
  double computing() const { return 1 / (1 / decode + 1 / resize + (distort ? 1 / *distort : 0)); }
};

// Shows progress bars. Throws what the pipeline would.
StageRates time_stages(const StageTimerConfig& config);

}  // namespace cnnbench::input
