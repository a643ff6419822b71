#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "graph/graph.h"
#include "graph/node_facts.h"
#include "graph/passes/passes.h"

namespace cnnbench::graph {
namespace {

class Bf16Conversion {
 public:
  explicit Bf16Conversion(Graph& graph) : graph_(graph), read_in_fp32_(gradients_of_updates(graph)) {
    read_in_fp32_.insert(read_in_fp32_.end(), graph.outputs().begin(), graph.outputs().end());
  }

  void add(Node node, bool bf16) {
    const Traits& traits = node.traits();
    // The gradients of a weight that is used twice are added as they are.
    const auto is_exact = [&](Value value) { return exact_.contains(value); };
    const bool joins_exact = node.is<Add, Copy>() && std::ranges::all_of(node.inputs, is_exact);
    if (traits.fp32_output || joins_exact) {
      exact_.insert(node.outputs[0]);
      bf16 &= !joins_exact;
    }
    if (bf16 && traits.mixes_precisions) {
      bf16 = has_16_bit_input_of_output_size(graph_, node);
    }
    for (size_t index = 0; index < node.inputs.size() && !traits.mixes_precisions; ++index) {
      node.inputs[index] =
          stored_as(node.inputs[index], bf16 && !(traits.reads_weights && index == 1), node.phase);
    }
    if (node.epilogue.addend) {
      node.epilogue.addend = stored_as(*node.epilogue.addend, bf16, node.phase);
    }

    std::vector<Node> copies;
    for (Value& output : node.outputs) {
      if (!bf16 || !is_activation(output) || traits.fp32_output) {
        continue;
      }
      if (std::ranges::count(read_in_fp32_, output) > 0) {
        // The node writes a twin, and a copy of that keeps the Value that the caller knows.
        Node& copy = copies.emplace_back(graph_.make_node(Copy{}, {output}, node.phase));
        std::swap(copy.inputs, copy.outputs);
        output = twins_[output] = copy.inputs[0];
      }
      graph_.mutable_storage(output).element = ElementType::kBfloat16;
    }
    graph_.mutable_nodes().push_back(std::move(node));
    std::ranges::move(copies, std::back_inserter(graph_.mutable_nodes()));
  }

 private:
  bool is_activation(Value value) const {
    return graph_.shape(value).rank() == 4 && graph_.type(value).element == ElementType::kFloat32;
  }

  Value stored_as(Value value, bool bf16, Phase phase) {
    if (!is_activation(value) || graph_.is_16_bit(value) == bf16) {
      return value;
    }
    if (!twins_.contains(value)) {
      const Value twin =
          graph_.mutable_nodes().emplace_back(graph_.make_node(Copy{}, {value}, phase)).outputs[0];
      graph_.mutable_storage(twin).element = bf16 ? ElementType::kBfloat16 : ElementType::kFloat32;
      twins_[value] = twin;
    }
    return twins_[value];
  }

  Graph& graph_;
  std::vector<Value> read_in_fp32_;  // by the caller
  std::set<Value> exact_;            // weight gradients and long sums, and their sums
  std::map<Value, Value> twins_;     // the same tensor in the other precision
};

}  // namespace

bool has_16_bit_input_of_output_size(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](Value input) {
    return graph.is_16_bit(input) && graph.shape(input).elements() == graph.shape(node.outputs[0]).elements();
  });
}

void store_images_in_bf16(Graph& graph, const NodeFilter& takes_bf16) {
  Bf16Conversion conversion(graph);
  for (const Node& node : std::exchange(graph.mutable_nodes(), {})) {
    conversion.add(node, takes_bf16(node));
  }
}

void share_channels(Graph& graph, const std::function<bool(const Node&, Value)>& takes_view) {
  const std::vector<Node>& nodes = graph.nodes();
  const Uses uses(graph);
  const auto place = [&](Value part, Value whole, int64_t first_channel) {
    const auto allows = [&](size_t node) { return node < nodes.size() && takes_view(nodes[node], part); };
    const std::optional<size_t> producer = uses.producer(part);
    const Storage outer = graph.storage(whole);
    Storage& storage = graph.mutable_storage(part);
    if (producer && allows(*producer) && std::ranges::all_of(uses.readers(part), allows) && !storage.whole) {
      storage.whole = outer.whole.value_or(whole);
      storage.first_channel = outer.first_channel + first_channel;
    }
  };

  // Last first, so that in a chain of concatenations, as in DenseNet, each finds the place of the next.
  for (const Node& node : std::views::reverse(nodes)) {
    if (node.is<Concat>()) {
      int64_t first_channel = 0;
      for (const Value input : node.inputs) {
        place(input, node.outputs[0], first_channel);
        first_channel += graph.shape(input).channels();
      }
    }
  }
  for (const Node& node : nodes) {
    const auto* slice = std::get_if<SliceChannels>(&node.op);
    if (slice != nullptr && uses.producer(node.inputs[0])) {
      place(node.outputs[0], node.inputs[0], slice->channels.begin);
    }
    const auto* flatten = std::get_if<Flatten>(&node.op);
    if (flatten != nullptr && flatten->format == DataFormat::kNhwc && !graph.storage(node.inputs[0]).whole &&
        std::ranges::count(graph.variables(), node.inputs[0], &Variable::value) == 0) {
      graph.mutable_storage(node.outputs[0]) = {.whole = node.inputs[0], .reshaped = true};
    }
  }
}

}  // namespace cnnbench::graph
