#pragma once

#include <map>
#include <string>

#include "graph/graph.h"
#include "models/export/tensors.h"

namespace cnnbench::models::exporting {

// Writes every node of an inference graph, which is the one of `tensors`, and to which it adds the expansions
// of composite ops. `momenta` has that of each batch norm, by the name of its moving mean. Throws a RunError
// with a clause that says why the graph cannot be written.
void translate(Graph& graph, const std::map<std::string, float>& momenta, Tensors& tensors);

}  // namespace cnnbench::models::exporting
