#pragma once

#include "engines/cpu/products/choice.h"
#include "graph/graph.h"

// What the passes may ask of this engine's kernels. `algorithm` is the one chosen for the node, if it has
// several.

namespace cnnbench::cpu {

bool has_kernel(const Node& node);
bool supports_epilogue(const Node& node, Algorithm algorithm);
bool takes_bf16(const Node& node);
bool takes_view(const Graph& graph, const Node& node, Value value, Algorithm algorithm);

}  // namespace cnnbench::cpu
