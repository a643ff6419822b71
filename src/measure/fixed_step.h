#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engines/engine.h"
#include "graph/graph.h"

namespace cnnbench::measure {

// One step, kept with its weights, batch and dropout, to be run again and again. It runs on the program that
// trains, so that it exercises the same kernels and the same memory.
class FixedStep {
 public:
  // Keeps the inputs and variables that `program` has now. Without `whole`, only the graph's outputs count:
  // some engines sum gradients in no fixed order.
  FixedStep(const graph::Graph& graph, engines::Program& program, bool whole);

  // What the constructor takes.
  static int64_t bytes_needed(const graph::Graph& graph);

  // Returns the CRC-32C of the outputs, the gradients and the updated variables. The inputs and variables are
  // afterwards as they were before.
  uint32_t run();

 private:
  struct Kept {
    graph::Value value;
    std::vector<std::byte> fixed;
    std::vector<std::byte> current;
  };

  void add_to_checksum(graph::Value value, uint32_t& checksum);

  const graph::Graph& graph_;
  engines::Program& program_;
  bool whole_;
  std::vector<Kept> state_;
  std::vector<std::byte> buffer_;
};

}  // namespace cnnbench::measure
