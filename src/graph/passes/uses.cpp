#include "graph/passes/uses.h"

namespace cnnbench {

Uses::Uses(const Graph& graph) : producers_(graph.value_count()), readers_(graph.value_count()) {
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const Value value : nodes[index].reads()) {
      readers_[value.id].push_back(index);
    }
    for (const Value value : nodes[index].outputs) {
      producers_[value.id] = index;
    }
  }
  for (const Value value : graph.outputs()) {
    readers_[value.id].push_back(nodes.size());
  }
}

}  // namespace cnnbench
