#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/passes/passes.h"

namespace cnnbench::graph {
namespace {

void append_expanded(Graph& graph, Node node, const NodeFilter& keeps) {
  std::vector<Node>& nodes = graph.mutable_nodes();
  if (!has_expansion(node.op) || keeps(node)) {
    nodes.push_back(std::move(node));
    return;
  }
  const auto first = std::ssize(nodes);
  const std::vector<Value> made = graph.add_expansion(node.op, node.inputs);
  std::vector<Node> parts(nodes.begin() + first, nodes.end());
  nodes.erase(nodes.begin() + first, nodes.end());
  const auto composite = node.composite ? node.composite : std::make_shared<const Node>(node);
  for (Node& part : parts) {
    if (part.outputs[0] == made[0]) {
      part.epilogue = node.epilogue;
    }
    for (size_t output = 0; output < made.size(); ++output) {
      std::ranges::replace(part.inputs, made[output], node.outputs[output]);
      std::ranges::replace(part.outputs, made[output], node.outputs[output]);
    }
    part.phase = node.phase;
    part.composite = composite;
    append_expanded(graph, std::move(part), keeps);
  }
}

}  // namespace

void expand_composites(Graph& graph, const NodeFilter& keeps) {
  for (Node& node : std::exchange(graph.mutable_nodes(), {})) {
    append_expanded(graph, std::move(node), keeps);
  }
}

Graph expand_unsupported(Graph graph, const NodeFilter& supports) {
  expand_composites(graph, supports);
  for (const Node& node : graph.nodes()) {
    if (!supports(node)) {
      throw RunError(formatted(
          "the engine has no kernel for the op '{}'{}. Choose another --engine; 'reference' runs every op.",
          op_name(node.op),
          node.composite ? formatted(", which '{}' needs", op_name(node.composite->op)) : ""));
    }
  }
  return graph;
}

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

}  // namespace cnnbench::graph
