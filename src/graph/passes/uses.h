#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace cnnbench {

// Who defines and who reads each value, as positions in the graph's node list when this was made.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // Empty for inputs and variables.
  std::optional<size_t> producer(Value value) const { return producers_[value.id]; }
  // In order, once for each time that it is read. An output of the graph has a reader past the last node.
  const std::vector<size_t>& readers(Value value) const { return readers_[value.id]; }

  // For a pass that has moved a value's definition.
  void set_producer(Value value, size_t node) { producers_[value.id] = node; }

 private:
  std::vector<std::optional<size_t>> producers_;
  std::vector<std::vector<size_t>> readers_;
};

}  // namespace cnnbench
