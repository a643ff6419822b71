#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/thread_pool.h"
#include "engines/host/operands.h"
#include "graph/graph.h"
#include "graph/memory_planner.h"

namespace cnnbench {

// How an engine that works in ordinary memory runs one node. It exists before any tensor does.
struct Kernel {
  using Routine = std::function<void(const Operands&)>;

  Routine run;
  int64_t scratch_bytes = 0;
  std::vector<Overwrite> overwrites;

  // Optional: rearranges input 1, the weights, into Operands::packed. The program calls it before each run,
  // or, if it never changes those weights itself, only after something else has.
  Routine pack;
  int64_t packed_bytes = 0;

  // If not 0, it does part of the work of the node this many places later, through Operands::partner.
  int partner = 0;
};

// The node that a kernel is being made for. Of all this, a kernel may hold on only to the pool.
struct Site {
  const Graph& graph;
  const Node& node;
  ThreadPool& pool;

  size_t index() const { return &node - graph.nodes().data(); }
  const Shape& input_shape(size_t index) const { return graph.shape(node.inputs.at(index)); }
  const Shape& output_shape(size_t index) const { return graph.shape(node.outputs.at(index)); }
};

}  // namespace cnnbench
