#pragma once

#include <cstdint>
#include <optional>

#include "graph/data_format.h"
#include "graph/graph.h"
#include "graph/optimizer.h"
#include "models/model.h"

namespace cnnbench {

struct StepConfig {
  int64_t batch_size = 0;
  int64_t classes = 0;
  DataFormat data_format = DataFormat::kNchw;
  bool forward_only = false;        // no loss and no update; batch norm uses its moving statistics
  bool loss_includes_decay = true;  // whether the reported loss has the L2 term; gradients always do
  Optimizer optimizer;
};

// One step of one replica, and the values through which it is fed and read.
struct StepGraph {
  struct Training {
    Value labels;
    Value rate;
    Value loss_scale;
    Value loss;  // as reported: unscaled, and from before the update
  };

  Graph graph;
  Value images;
  Value logits;
  std::optional<Training> training;  // empty when forward only
};

// Allocates no tensors, so any batch size may be tried. graph.flops() is the work of one step.
StepGraph build_step_graph(const Model& model, const StepConfig& config);

}  // namespace cnnbench
