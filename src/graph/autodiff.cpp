#include "graph/autodiff.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "graph/ops/rules.h"
#include "graph/passes/passes.h"

namespace cnnbench::graph {
namespace {

void apply_gradient_rule(const Op& op, Backward& backward) {
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.gradient(backward); }) {
          kind.gradient(backward);
        } else {
          throw GraphError(formatted("{} has no gradient", op_name(op)));
        }
      },
      op);
}

// Slices that do not overlap join in one Concat, which an engine can leave nothing to copy.
std::optional<Value> whole_gradient(Graph& graph, Value value, Backward::Flow& flow) {
  std::ranges::stable_sort(flow.slices, {}, [](const auto& slice) { return slice.first.begin; });
  while (!flow.slices.empty()) {
    const Shape shape = graph.shape(value);
    std::vector<Value> parts;
    int64_t end = 0;
    const auto fill_to = [&](int64_t channel) {
      if (channel > end) {
        parts.push_back(graph.add(Fill{.shape = shape.with_channels(channel - end)}, {}));
      }
    };
    for (const auto& [channels, gradient] : std::exchange(flow.slices, {})) {
      if (channels.begin < end) {
        flow.slices.emplace_back(channels, gradient);
        continue;
      }
      fill_to(channels.begin);
      parts.push_back(gradient);
      end = channels.end;
    }
    fill_to(shape.channels());
    const Value joined = graph.add(Concat{}, parts);
    flow.gradient = flow.gradient ? graph.add(Add{}, {*flow.gradient, joined}) : joined;
  }
  return flow.gradient;
}

}  // namespace

Backward::Backward(Graph& graph, Node node, Value dy, std::vector<Flow>& flows)
    : graph_(graph), node_(std::move(node)), dy_(dy), flows_(flows) {}

void Backward::give(size_t index, Value gradient) {
  Flow& flow = flows_[input(index).id];
  if (flow.wanted) {
    flow.gradient = flow.gradient ? graph_.add(Add{}, {*flow.gradient, gradient}) : gradient;
  }
}

void Backward::derive(size_t index, Op op, std::vector<Value> operands) {
  if (wants(index)) {
    give(index, graph_.add(std::move(op), std::move(operands)));
  }
}

void Backward::derive_all(Op op, std::vector<Value> operands) {
  const std::vector<Value> gradients = graph_.add_node(std::move(op), std::move(operands));
  for (size_t index = 0; index < gradients.size(); ++index) {
    give(index, gradients[index]);
  }
}

void Backward::give_channels(size_t index, Range channels, Value gradient) {
  if (wants(index)) {
    flows_[input(index).id].slices.emplace_back(channels, gradient);
  }
}

std::vector<Value> differentiate(Graph& graph, Value target, Value seed, std::span<const Value> sources) {
  expect_types({graph.type(seed)}, {graph.type(target)});
  expand_composites(graph, [](const Node& node) { return has_gradient_rule(node.op); });
  std::vector<Backward::Flow> flows(graph.value_count());
  for (const Value source : sources) {
    flows[source.id].wanted = true;
  }
  for (const Node& node : graph.nodes()) {
    const bool wanted = std::ranges::any_of(node.inputs, [&](Value input) { return flows[input.id].wanted; });
    for (const Value output : node.outputs) {
      flows[output.id].wanted |= wanted;
    }
  }

  graph.begin_phase(Phase::kBackward);
  flows[target.id].gradient = seed;
  for (size_t index = graph.nodes().size(); index-- > 0;) {
    const Node node = graph.nodes()[index];
    for (const Value output : node.outputs) {
      const std::optional<Value> dy = whole_gradient(graph, output, flows[output.id]);
      if (!dy) {
        continue;
      }
      if (output != node.outputs[0]) {
        throw GraphError(formatted("{} has a gradient only through its first output", op_name(node.op)));
      }
      Backward backward(graph, node, *dy, flows);
      apply_gradient_rule(node.op, backward);
    }
  }

  for (const Value source : sources) {
    whole_gradient(graph, source, flows[source.id]);
  }
  const Uses uses(graph);
  std::vector<Value> gradients;
  for (const Value source : sources) {
    const std::optional<Value> gradient = flows[source.id].gradient;
    if (!gradient) {
      throw GraphError(
          formatted("the target does not depend on a source of type {}", graph.type(source).to_string()));
    }
    // An all-reduce changes a gradient as soon as it is written, so nothing else may read that tensor.
    const bool shared = std::ranges::count(gradients, *gradient) > 0 || !uses.readers(*gradient).empty();
    gradients.push_back(shared ? graph.add(Copy{}, {*gradient}) : *gradient);
  }
  return gradients;
}

}  // namespace cnnbench::graph
