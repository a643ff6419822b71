#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/passes/passes.h"

namespace cnnbench {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.value_count());
  for (const Value output : graph.outputs()) {
    needed[output.id] = true;
  }
  std::vector<Node> live;
  for (Node& node : std::views::reverse(graph.mutable_nodes())) {
    if (writes_variables(node.op) ||
        std::ranges::any_of(node.outputs, [&](Value output) -> bool { return needed[output.id]; })) {
      for (const Value value : node.reads()) {
        needed[value.id] = true;
      }
      live.push_back(std::move(node));
    }
  }
  std::ranges::reverse(live);
  graph.mutable_nodes() = std::move(live);
}

}  // namespace cnnbench
