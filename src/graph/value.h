#pragma once

#include <compare>

namespace cnnbench::graph {

// Names one tensor of a graph. It stays valid in copies of the graph, and through passes.
struct Value {
  int id = -1;

  auto operator<=>(const Value&) const = default;
};

}  // namespace cnnbench::graph
