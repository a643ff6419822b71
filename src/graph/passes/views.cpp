#include <algorithm>
#include <ranges>

#include "graph/passes/passes.h"
#include "graph/passes/uses.h"

namespace cnnbench {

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

}  // namespace cnnbench
