#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engines/engine.h"
#include "engines/precision.h"
#include "graph/graph.h"

// The part of the self-check that runs a run's ops one at a time, so that a new op needs no case of its own.

namespace cnnbench::training {

// Nodes of one kind run the same kernels. It is the op's name, and any setting that picks another kernel.
std::string kind_of_node(const graph::Graph& graph, const graph::Node& node);

// For each kind in `graph` that is not `covered`, a graph of its smallest node. All outputs are in fp32.
std::map<std::string, graph::Graph> ops_alone(const graph::Graph& graph, const std::set<std::string>& covered,
                                              engines::Precision precision);

// Writes noise into the inputs and variables of such a graph.
void feed_op(const graph::Graph& graph, engines::Program& program);

// The inputs, then the variables.
std::vector<graph::Value> fed_values(const graph::Graph& graph);

}  // namespace cnnbench::training
