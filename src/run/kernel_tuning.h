#pragma once

#include "engines/registry.h"
#include "report/console.h"

namespace cnnbench {

// Has the engine measure the kernels that it knows nothing of yet, and tells the user. Nothing else should be
// using the cores. Returns whether it measured any, which may change the memory that the graph needs.
bool tune_kernels(Engine& engine, const Graph& graph, const Console& console);

}  // namespace cnnbench
