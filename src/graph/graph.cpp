#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

Value Graph::add_value(TensorType type) {
  if (std::ranges::any_of(type.shape.sizes(), [](int64_t size) { return size < 1; })) {
    throw GraphError(formatted("a tensor needs sizes from 1 up, got {}", type.to_string()));
  }
  storage_.push_back({.element = type.element});
  types_.push_back(std::move(type));
  return {value_count() - 1};
}

Value Graph::add_input(TensorType type) { return inputs_.emplace_back(add_value(std::move(type))); }

Value Graph::add_variable(Variable variable, Shape shape) {
  if (std::ranges::find(variables_, variable.name, &Variable::name) != variables_.end()) {
    throw GraphError(formatted("two variables are named '{}'", variable.name));
  }
  variable.value = add_value({std::move(shape)});
  return variables_.emplace_back(std::move(variable)).value;
}

Node Graph::make_node(Op op, std::vector<Value> inputs, Phase phase) {
  Node node{.op = std::move(op), .inputs = std::move(inputs), .phase = phase};
  try {
    for (TensorType& output : infer_outputs(node.op, types(node.inputs))) {
      node.outputs.push_back(add_value(std::move(output)));
    }
  } catch (const GraphError& error) {
    throw GraphError(formatted("{}: {}", op_name(node.op), error.what()));
  }
  return node;
}

std::vector<Value> Graph::add_node(Op op, std::vector<Value> inputs) {
  return nodes_.emplace_back(make_node(std::move(op), std::move(inputs), phase_)).outputs;
}

Value Graph::add(Op op, std::vector<Value> inputs) {
  return add_node(std::move(op), std::move(inputs)).at(0);
}

std::vector<Value> Graph::add_expansion(const Op& op, std::span<const Value> inputs) {
  std::vector<Expr> operands;
  for (const Value input : inputs) {
    operands.emplace_back(*this, input);
  }
  const int first_new = value_count();
  std::vector<Value> outputs;
  std::visit(
      [&]<typename Kind>(const Kind& kind) {
        if constexpr (Composite<Kind>) {
          expect_count(types(inputs), Kind::kInputs);
          for (const Expr& output : std::vector<Expr>{kind.expand(operands)}) {
            outputs.push_back(output.value());
          }
        }
      },
      op);
  if (outputs.empty() || std::ranges::min(outputs).id < first_new) {
    throw GraphError(formatted("{} has no expansion that makes its outputs", op_name(op)));
  }
  return outputs;
}

void Graph::begin_phase(Phase phase) {
  if (phase < phase_) {
    throw GraphError("a phase cannot begin again once a later one has");
  }
  phase_ = phase;
}

Types Graph::types(std::span<const Value> values) const {
  Types found;
  for (const Value value : values) {
    found.push_back(type(value));
  }
  return found;
}

bool Graph::is_frozen() const {
  return phase_ == Phase::kForward && std::ranges::none_of(nodes_, writes_variables, &Node::op);
}

double Graph::flops() const {
  double total = 0;
  for (const Node& node : nodes_) {
    total += op_flops(node.op, types(node.inputs));
  }
  return total;
}

void Graph::verify() const {
  std::vector<bool> defined(types_.size());
  for (const Value input : inputs_) {
    defined[input.id] = true;
  }
  for (const Variable& variable : variables_) {
    defined[variable.value.id] = true;
  }
  const auto is_defined = [&](Value value) -> bool { return defined[value.id]; };

  for (const Node& node : nodes_) {
    if (!std::ranges::all_of(node.reads(), is_defined) || std::ranges::any_of(node.outputs, is_defined)) {
      throw GraphError(formatted("{}: reads a value too early, or defines one again", op_name(node.op)));
    }
    if (infer_outputs(node.op, types(node.inputs)) != types(node.outputs)) {
      throw GraphError(formatted("{}: its outputs do not follow from its inputs", op_name(node.op)));
    }
    for (const Value output : node.outputs) {
      defined[output.id] = true;
    }
  }
  if (!std::ranges::all_of(outputs_, is_defined)) {
    throw GraphError("an output of the graph is never computed");
  }
}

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

}  // namespace cnnbench::graph
