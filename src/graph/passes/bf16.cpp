#include <algorithm>
#include <map>
#include <utility>

#include "graph/passes/passes.h"

namespace cnnbench {
namespace {

class Lowering {
 public:
  explicit Lowering(Graph& graph) : graph_(graph) {}

  void add(Node node, bool bf16) {
    const bool reads_kernel = node.is<Conv, ConvInputGradient, DepthwiseConv, DepthwiseInputGradient>();
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      node.inputs[index] = stored_as(node.inputs[index], bf16 && !(reads_kernel && index == 1), node.phase);
    }
    if (node.epilogue.addend) {
      node.epilogue.addend = stored_as(*node.epilogue.addend, bf16, node.phase);
    }

    std::vector<Node> copies;
    for (Value& output : node.outputs) {
      if (!bf16 || !is_image(output) || node.is<ConvKernelGradient, DepthwiseKernelGradient>()) {
        continue;
      }
      if (std::ranges::count(graph_.outputs(), output) > 0) {
        // The node writes a twin, and a copy of that keeps the Value that the caller knows.
        Node& copy = copies.emplace_back(graph_.make_node(Copy{}, {output}, node.phase));
        std::swap(copy.inputs, copy.outputs);
        output = twins_[output] = copy.inputs[0];
      }
      graph_.mutable_storage(output).bf16 = true;
    }
    graph_.mutable_nodes().push_back(std::move(node));
    std::ranges::move(copies, std::back_inserter(graph_.mutable_nodes()));
  }

 private:
  bool is_image(Value value) const {
    return graph_.shape(value).rank() == 4 && graph_.type(value).element == ElementType::kFloat32;
  }

  Value stored_as(Value value, bool bf16, Phase phase) {
    if (!is_image(value) || graph_.storage(value).bf16 == bf16) {
      return value;
    }
    if (!twins_.contains(value)) {
      const Value twin =
          graph_.mutable_nodes().emplace_back(graph_.make_node(Copy{}, {value}, phase)).outputs[0];
      graph_.mutable_storage(twin).bf16 = bf16;
      twins_[value] = twin;
    }
    return twins_[value];
  }

  Graph& graph_;
  std::map<Value, Value> twins_;  // the same tensor in the other precision
};

}  // namespace

void store_images_in_bf16(Graph& graph, const std::function<bool(const Node&)>& takes_bf16) {
  Lowering lowering(graph);
  for (const Node& node : std::exchange(graph.mutable_nodes(), {})) {
    lowering.add(node, takes_bf16(node));
  }
}

}  // namespace cnnbench
