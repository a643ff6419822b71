#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "engines/registry.h"
#include "graph/data_format.h"
#include "graph/graph.h"
#include "models/model.h"
#include "report/console.h"
#include "report/convnet_report.h"

namespace cnnbench {

struct ConvnetConfig {
  Model model;
  int64_t batch_size = 0;
  int64_t warmup_steps = 0;  // of each phase, like timed_steps
  int64_t timed_steps = 0;
  std::vector<ConvnetPhase> phases;
  DataFormat data_format = DataFormat::kNchw;
  uint64_t seed = 0;
  EngineConfig engine;
  int threads = 1;
  std::filesystem::path csv_file;  // like json_file, not written if empty
  std::filesystem::path json_file;
};

// Its inputs are the images, and with a backward pass the labels and the loss scale. Its outputs are the
// logits, and with a backward pass every gradient: no update reads those, so an engine would otherwise drop
// them.
Graph convnet_graph(const Model& model, ConvnetPhase phase, int64_t batch_size, DataFormat data_format);

// Times each phase as convnet-benchmarks' scripts do, and prints their lines.
void time_convnet(const ConvnetConfig& config, const Console& console);

}  // namespace cnnbench
