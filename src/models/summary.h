#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace cnnbench {

// The trainable ones.
int64_t count_parameters(const Graph& graph);

struct LayerSummary {
  std::string description;      // "conv 3x3/2"
  std::vector<size_t> sources;  // the layers that it reads, by their index
  Shape output;
  int64_t parameters = 0;
  double flops = 0;
  std::string variables;  // the name of its variable, or the scope of several
};

// The images, then each layer up to the logits, in the order that they run.
std::vector<LayerSummary> summarize_layers(const Graph& graph, Value images, Value logits);

}  // namespace cnnbench
