#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "measure/provenance.h"

namespace cnnbench {

// What a run records as it goes. An empty path and a period of 0 turn a thing off.

struct CheckpointConfig {
  std::filesystem::path train_dir;     // a folder; to load only, also one checkpoint's prefix
  std::filesystem::path pretrain_dir;  // is only read, and only if train_dir has no checkpoint
  int64_t period_steps = 0;
  int64_t period_seconds = 0;
  int64_t most_kept = 0;  // 0: all
  bool most_kept_given = false;
};

struct SummaryConfig {
  std::filesystem::path folder;
  bool optional = false;  // nobody asked for that folder, so the run goes on if it cannot be written
  int64_t verbosity = 0;
  int64_t period_steps = 0;
};

struct TraceConfig {
  std::filesystem::path file;
  bool chrome_format = true;
};

struct BenchmarkLogConfig {
  std::filesystem::path folder;
  std::string test_id;
};

// What MLPerf's lines tell, beyond what the rest of a RunConfig does.
struct MlPerfConfig {
  int64_t validation_examples = 0;
  int64_t rate_ramp_steps = 0;
  std::optional<double> first_evaluation_epoch;
  bool uses_boxes = true;
  bool subtracts_means = false;
};

// Reasons to end the timed steps before their number is reached. 0 turns each off.
struct StopConfig {
  double seconds = 0;
  double relative_half_width = 0;  // of the speed's confidence interval
};

struct WatchConfig {
  CheckpointConfig checkpoints;      // the chief's alone
  std::filesystem::path rescue_dir;  // where another worker saves if the chief is lost
  SummaryConfig summaries;
  TraceConfig trace;
  BenchmarkLogConfig benchmark_log;
  std::optional<MlPerfConfig> mlperf;
  StopConfig stop;
  int64_t burn_in_period_steps = 0;
  bool profile = false;
  std::string label;
  std::vector<FlagSetting> flags;
};

}  // namespace cnnbench
