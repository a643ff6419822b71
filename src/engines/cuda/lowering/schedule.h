#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engines/cuda/calls.h"
#include "engines/cuda/lowering/target.h"
#include "graph/graph.h"
#include "graph/memory_planner.h"

// A graph is lowered twice by the same code: first to learn what memory its calls need, and then, once that
// has been planned and allocated, with the addresses.

namespace cnnbench::engines::cuda {

// Work that several kernels can do, and the nodes of its first occurrence.
struct Layer {
  std::vector<size_t> nodes;
  std::vector<std::string> kernels;
  std::string chosen;
};

struct Plan {
  Graph graph;
  MemoryPlan memory;
  int64_t lasting_bytes = 0;  // after those of `memory`: packed weights, tables, and what cuDNN's norms keep
  std::map<std::string, Layer> layers;

  int64_t bytes() const { return memory.bytes + lasting_bytes; }
};

bool has_lowering(const Node& node);
// Runs the passes, and chooses the element type of each value.
Graph optimize(Graph graph, const Target& target);
// Takes an optimized graph.
Plan make_plan(Graph graph, const Target& target);

// Must be on the device before any call runs.
struct Upload {
  std::byte* address = nullptr;
  std::vector<std::byte> bytes;
};

struct Schedule {
  std::vector<std::byte*> addresses;  // by value; a view has that of its whole
  std::vector<Upload> uploads;
  std::vector<Call> packing;             // copies of weights for the libraries; due whenever those change
  std::vector<std::vector<Call>> calls;  // by node
};

// `target` must be as it was for the plan, and `arena` have its bytes().
Schedule make_schedule(const Plan& plan, const Target& target, std::byte* arena,
                       const std::function<std::byte*(const Variable&)>& address_of);

// Appends the pieces of a tensor. `whole` is all of it as one piece.
void add_pieces(std::vector<Piece>& pieces, Piece whole, int64_t elements);

}  // namespace cnnbench::engines::cuda
