#include <algorithm>
#include <map>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/passes/uses.h"

namespace cnnbench {
namespace {

// Whether the node is a batch norm whose output follows from its input alone, perhaps through a ReLU.
bool is_plain_norm(const Node& node) {
  return node.is<BatchNorm>() && !node.epilogue.scale && !node.epilogue.shift && !node.epilogue.addend;
}

// Whether `activation` is the ReLU of the very norm that `gradient` differentiates.
bool is_relu_of_norm(const Graph& graph, const Uses& uses, Value activation, const Node& gradient) {
  const std::optional<size_t> producer = uses.producer(activation);
  if (!producer) {
    return false;
  }
  const Node& norm = graph.nodes()[*producer];
  const Value mean = gradient.inputs[4];
  return is_plain_norm(norm) && norm.epilogue.relu && norm.outputs[1] == mean;
}

}  // namespace

void fuse_relu_gradient(Graph& graph) {
  using ReluMask = BatchNormGradient::ReluMask;
  std::vector<Node>& nodes = graph.mutable_nodes();
  const Uses uses(graph);
  for (Node& relu : nodes) {
    if (!relu.is<ReluGradient>() || !relu.epilogue.empty()) {
      continue;
    }
    const Value masked = relu.outputs[0];
    const std::vector<size_t>& readers = uses.readers(masked);
    if (readers.empty() || readers[0] == nodes.size()) {
      continue;
    }
    // Only the first reader can take over, since it must then supply the others.
    Node& host = nodes[readers[0]];
    auto* norm = std::get_if<BatchNormGradient>(&host.op);
    if (norm == nullptr || norm->mask != ReluMask::kNone || host.inputs[0] != masked ||
        std::ranges::count(readers, readers[0]) != 1) {
      continue;
    }
    const Value activation = relu.inputs[1];
    host.inputs[0] = relu.inputs[0];
    norm->relu = std::get<ReluGradient>(relu.op).relu;
    if (readers.size() == 1 && is_relu_of_norm(graph, uses, activation, host)) {
      norm->mask = ReluMask::kRecomputed;
    } else {
      norm->mask = ReluMask::kGiven;
      host.inputs.push_back(activation);
      host.outputs.push_back(masked);
    }
    relu.outputs.clear();
  }
  std::erase_if(nodes, [](const Node& node) { return node.is<ReluGradient>() && node.outputs.empty(); });
}

void recompute_norms(Graph& graph) {
  const Uses uses(graph);
  const std::vector<Node> before = std::exchange(graph.mutable_nodes(), {});
  const auto read_backward = [&](Value value) {
    return std::ranges::any_of(uses.readers(value), [&](size_t reader) {
      return reader < before.size() && before[reader].phase == Phase::kBackward;
    });
  };

  std::map<Value, Value> recomputed;
  for (Node node : before) {
    for (Value& input : node.inputs) {
      const std::optional<size_t> producer = uses.producer(input);
      if (node.phase != Phase::kBackward || !producer) {
        continue;
      }
      const Node& norm = before[*producer];
      if (!is_plain_norm(norm) || norm.outputs[0] != input || !read_backward(norm.inputs[0])) {
        continue;
      }
      if (!recomputed.contains(input)) {
        Node again = graph.make_node(
            Normalize{std::get<BatchNorm>(norm.op).epsilon},
            {norm.inputs[0], norm.inputs[1], norm.inputs[2], norm.outputs[1], norm.outputs[2]},
            Phase::kBackward);
        again.epilogue = norm.epilogue;
        recomputed[input] = again.outputs[0];
        graph.mutable_nodes().push_back(std::move(again));
      }
      input = recomputed[input];
    }
    graph.mutable_nodes().push_back(std::move(node));
  }
}

}  // namespace cnnbench
