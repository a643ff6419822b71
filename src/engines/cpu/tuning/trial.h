#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engines/cpu/products/choice.h"
#include "engines/engine.h"

namespace cnnbench::cpu {

// A node that has several algorithms, with all that bears on their speed.
struct Layer {
  Layer(const Graph& graph, const Node& node, bool frozen_weights);

  std::string description() const;  // "conv 32x56x56x64 3x3x64x64 stride 1x1 padding 1+1x1+1"

  Op op;
  Types inputs;
  bool frozen;  // its weights are packed once, not in every step
};

// Makes an engine that runs everything by one algorithm.
using EngineFor = std::function<std::unique_ptr<Engine>(Algorithm)>;

// Times each candidate on a cut-down copy of the layer, in turns. The first wins unless another is clearly
// faster.
Algorithm fastest_for(const Layer& layer, std::span<const Algorithm> candidates, int threads,
                      const EngineFor& engine_for);

}  // namespace cnnbench::cpu
