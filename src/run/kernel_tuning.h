#pragma once

#include "engines/registry.h"
#include "report/console.h"

namespace cnnbench::run {

// Has the engine autotune the layers that are new to it, stores the choices, and tells the user. Nothing else
// should be using the cores. Returns whether it measured any, which may change the memory that the graph
// needs.
bool tune_kernels(engines::Engine& engine, const graph::Graph& graph, const report::Console& console);

}  // namespace cnnbench::run
