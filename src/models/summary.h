#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/model.h"

namespace cnnbench::models {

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

// 16 hex digits that follow from the network's layers, their settings, shapes and connections, and the names
// of its variables. The model's name, batch size, data format, initial weights and learning rate have no
// part. Results and checkpoints store it, so a network has to keep its digest in every release.
std::string network_digest(const Model& model, int64_t classes);

}  // namespace cnnbench::models
