#pragma once

#include <cstddef>
#include <functional>

#include "engines/cpu/products/choice.h"
#include "graph/graph.h"

namespace cnnbench::cpu {

// How a node shares work with its neighbours; see NormPasses.
struct Overlap {
  // Of a convolution: how many nodes later lies the norm that it sums for, or, if negative, the one that it
  // writes for.
  int norm = 0;
  // Of a norm.
  bool already_summed = false;
  bool written_later = false;
};

Overlap overlap_at(const Graph& graph, size_t index,
                   const std::function<Algorithm(const Node&)>& algorithm_of);

}  // namespace cnnbench::cpu
