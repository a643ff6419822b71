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
      const std::optional<Value> dy = flows[output.id].gradient;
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
