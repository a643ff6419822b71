#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "graph/graph.h"
#include "graph/passes/passes.h"

namespace cnnbench::graph {
namespace {

// A constant that stands for an activation, and not for a convolution's weights.
bool is_filled_batch(const Graph& graph, const Node& node) {
  if (!node.is<Fill>()) {
    return false;
  }
  const Shape& shape = graph.shape(node.outputs[0]);
  const auto takes_as_weights = [&](const Node& reader) {
    return reader.traits().reads_weights && reader.inputs[1] == node.outputs[0];
  };
  return shape.rank() == 4 && shape[0] == graph.shape(graph.inputs()[0])[0] &&
         std::ranges::none_of(graph.nodes(), takes_as_weights);
}

// Whether the op keeps the examples on axis 0 apart, when its activations have rank 4.
bool keeps_examples_apart(const Node& node) {
  const auto* reduce = std::get_if<Reduce>(&node.op);
  const auto* resample = std::get_if<Resample>(&node.op);
  return node.traits().per_example || node.is<Binary>() ||
         (reduce != nullptr && std::ranges::count(reduce->axes, 0) == 0) ||
         (resample != nullptr && resample->axis > 0);
}

// How many nodes at the start of the graph treat each example on its own, or make constants for those that
// do.
size_t count_splittable(const Graph& graph) {
  const Value images = graph.inputs()[0];
  std::set<Value> activations = {images};
  const auto is_activation = [&](Value value) { return activations.contains(value); };
  const auto splittable = [&](const Node& node) {
    if (is_filled_batch(graph, node)) {
      activations.insert(node.outputs[0]);
    }
    // A Binary's other operand must be the same for every example.
    const auto is_shared = [&](Value value) {
      const Shape& shape = graph.shape(value);
      return std::ranges::count(graph.inputs(), value) == 0 &&
             (!node.is<Binary>() || shape.rank() < 4 || shape[0] == 1);
    };
    if (node.inputs.empty() || !keeps_examples_apart(node) || graph.shape(node.outputs[0]).rank() != 4) {
      return node.is<Fill, Constant>();
    }
    const size_t needed = node.is<Add, Attention, Concat>() ? node.inputs.size() : node.is<Binary>() ? 0 : 1;
    activations.insert(node.outputs[0]);
    return std::ranges::all_of(std::span(node.inputs).first(needed), is_activation) &&
           std::ranges::any_of(node.inputs, is_activation) &&
           std::ranges::all_of(node.inputs,
                               [&](Value value) { return is_activation(value) || is_shared(value); });
  };
  return std::ranges::find_if_not(graph.nodes(), std::cref(splittable)) - graph.nodes().begin();
}

// The last node of the loop. Later nodes may need only its output. Of such nodes, it is the one that saves
// the most memory traffic: activations stay in the cache, but each iteration reads the weights again.
std::optional<size_t> best_end(const Graph& graph, const Uses& uses, size_t splittable, int64_t parts,
                               const WeightGrowth& growth) {
  std::optional<size_t> best;
  int64_t best_saving = 0;
  int64_t saving = 0;
  size_t last_reader = 0;  // of any value from before the current node
  for (size_t index = 0; index < splittable; ++index) {
    const Node& node = graph.nodes()[index];
    if (node.traits().reads_weights) {
      const double weight_bytes =
          static_cast<double>(graph.type(node.inputs[1]).bytes()) * (growth ? growth(node) : 1);
      saving += 2 * graph.type(node.outputs[0]).bytes() - (parts - 1) * static_cast<int64_t>(weight_bytes);
    }
    const bool alone = last_reader <= index && !node.inputs.empty() &&
                       (node.outputs.size() == 1 || uses.readers(node.outputs[1]).empty());
    const int64_t net_saving = saving - 2 * graph.type(node.outputs[0]).bytes();
    if (alone && saving > 0 && (!best || net_saving >= best_saving)) {
      best = index;
      best_saving = net_saving;
    }
    for (const Value output : node.outputs) {
      last_reader = std::max(last_reader, uses.readers(output).empty() ? 0 : uses.readers(output).back());
    }
  }
  return best;
}

Op for_part(const Graph& graph, const Node& node, int64_t parts) {
  Op op = node.op;
  std::visit(
      [&]<typename Kind>(Kind& kind) {
        if constexpr (requires { kind.geometry.batch; }) {
          kind.geometry.batch /= parts;
        } else if constexpr (std::is_same_v<Kind, Fill>) {
          if (const Shape& shape = kind.shape; is_filled_batch(graph, node)) {
            kind.shape = {shape[0] / parts, shape[1], shape[2], shape[3]};
          }
        }
      },
      op);
  return op;
}

}  // namespace

void split_batch(Graph& graph, int64_t part_bytes, const WeightGrowth& growth) {
  if (!graph.is_frozen() || graph.inputs().empty() || graph.shape(graph.inputs()[0]).rank() != 4) {
    return;
  }
  const Value images = graph.inputs()[0];
  const int64_t batch = graph.shape(images)[0];
  const Uses uses(graph);
  const size_t splittable = count_splittable(graph);
  int64_t largest = 1;
  for (size_t index = 0; index < splittable; ++index) {
    largest = std::max(largest, graph.type(graph.nodes()[index].outputs[0]).bytes() / batch);
  }
  const int64_t wanted = std::clamp<int64_t>(part_bytes / largest, 1, batch);
  int64_t examples = wanted;
  while (batch % examples != 0) {
    --examples;
  }
  const int64_t parts =
      examples * 4 >= wanted ? batch / examples : 1;  // much smaller ones would leave threads idle
  const std::optional<size_t> end =
      parts > 1 ? best_end(graph, uses, splittable, parts, growth) : std::nullopt;
  if (!end) {
    return;
  }

  std::vector<Node> looped = {graph.make_node(TakeExamples{parts}, {images}, Phase::kForward)};
  std::map<Value, Value> part_of = {{images, looped[0].outputs[0]}};
  for (size_t index = 0; index <= *end; ++index) {
    Node node = graph.nodes()[index];
    for (Value& input : node.inputs) {
      input = part_of.contains(input) ? part_of[input] : input;
    }
    looped.push_back(graph.make_node(for_part(graph, node, parts), node.inputs, node.phase));
    part_of[node.outputs[0]] = looped.back().outputs[0];
  }
  std::vector<Node>& nodes = graph.mutable_nodes();
  looped.push_back(
      {.op = PutExamples{parts}, .inputs = {looped.back().outputs[0]}, .outputs = {nodes[*end].outputs[0]}});
  looped.insert(looped.end(), nodes.begin() + static_cast<ptrdiff_t>(*end) + 1, nodes.end());
  nodes = std::move(looped);
}

void hoist_from_loop(Graph& graph) {
  std::vector<Node>& nodes = graph.mutable_nodes();
  const auto end = std::ranges::find_if(nodes, &Node::is<PutExamples>);
  if (end == nodes.end()) {
    return;
  }
  // No activation leaves the loop, even a constant one: it might be a view of another, which each part
  // writes.
  const auto is_shared = [&](const Node& node) { return graph.shape(node.outputs[0]).rank() <= 1; };
  const auto first = std::stable_partition(nodes.begin(), end, is_shared);
  std::ranges::stable_partition(first, end, &Node::is<TakeExamples>);
}

}  // namespace cnnbench::graph
