#pragma once

#include <functional>
#include <memory>
#include <span>

#include "engines/autotuner.h"
#include "engines/cpu/conv_gemm/choice.h"

namespace cnnbench::engines::cpu {

// Makes an engine that runs everything by one algorithm.
using EngineFor = std::function<std::unique_ptr<Engine>(Algorithm)>;

// The node as the autotuner sees it. `candidates` are candidates_for() it. Its trials run a copy with a
// smaller batch.
TunableLayer tunable_layer(const Graph& graph, const Node& node, std::span<const Algorithm> candidates,
                           int threads, EngineFor engine_for);

}  // namespace cnnbench::engines::cpu
