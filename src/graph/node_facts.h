#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"

// How profiles and traces describe the nodes that ran.

namespace cnnbench::graph {

std::string fused_name(const Node& node);                       // as in "conv+shift+relu"
std::string main_shapes(const Graph& graph, const Node& node);  // of two inputs and one output
std::string window_of(const Op& op);                            // as in "3x3 stride 1"; only of convolutions
int64_t bytes_touched(const Graph& graph, const Node& node);
const char* phase_name(Phase phase);

std::vector<Value> gradients_of_updates(const Graph& graph);

// For each node, before or after any pass, the layer that its time counts to. A layer is the scope of some
// variables, as in "conv3" or "conv3/batchnorm3"; it has the forward, backward and update nodes that work on
// them, and the ops without variables that follow it. The rest are "input" and "loss".
std::vector<std::string> layer_names(const Graph& graph);

}  // namespace cnnbench::graph
