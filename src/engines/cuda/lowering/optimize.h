#pragma once

#include "engines/cuda/lowering/target.h"
#include "graph/graph.h"

namespace cnnbench::cuda {

// Runs the passes. Storage::bf16 then marks the values that are held in the target's 16-bit type.
Graph optimize(Graph graph, const Target& target);

bool has_lowering(const Node& node);

}  // namespace cnnbench::cuda
