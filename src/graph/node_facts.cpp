#include "graph/node_facts.h"

#include <array>
#include <ranges>
#include <string_view>

#include "base/text.h"
#include "graph/graph.h"

namespace cnnbench::graph {
namespace {

// "conv3/conv2d/kernel" and "conv3/biases" are one layer.
std::string layer_of_variable(const std::string& name) {
  constexpr std::string_view kInnerScope = "/conv2d";
  std::string scope = name.substr(0, name.rfind('/'));
  if (!scope.ends_with(kInnerScope)) {
    return scope;
  }
  const std::string outer = scope.substr(0, scope.size() - kInnerScope.size());
  return outer.substr(outer.rfind('/') + 1).starts_with("conv") ? outer : scope;
}

// By value: the layers of the variables, and of their gradients.
std::vector<std::string> layers_of_values(const Graph& graph) {
  std::vector<std::string> layers(graph.value_count());
  for (const Variable& variable : graph.variables()) {
    if (variable.role != Variable::Role::kSlot) {
      layers[variable.value.id] = variable.layer.empty() ? layer_of_variable(variable.name) : variable.layer;
    }
  }
  for (size_t index = graph.nodes().size(); index-- > 0;) {
    if (const Node& node = graph.nodes()[index]; node.traits().consumes_gradient) {
      layers[node.inputs[1].id] = layers[node.inputs[0].id];
    }
  }
  return layers;
}

std::string own_layer(const Node& node, const std::vector<std::string>& layers) {
  if (node.traits().outside_layers) {
    return "loss";
  }
  for (const std::vector<Value>* values : {&node.inputs, &node.outputs}) {
    for (const Value value : *values) {
      if (!layers[value.id].empty()) {
        return layers[value.id];
      }
    }
  }
  return "";
}

}  // namespace

std::string fused_name(const Node& node) {
  const Epilogue& epilogue = node.epilogue;
  return std::string(op_name(node.op)) + (epilogue.scale ? "+scale" : "") + (epilogue.shift ? "+shift" : "") +
         (epilogue.addend ? "+add" : "") +
         (epilogue.activation ? "+" + std::string(std::visit(op_name, *epilogue.activation)) : "");
}

std::string main_shapes(const Graph& graph, const Node& node) {
  std::vector<std::string> words;
  for (const Value input : node.inputs | std::views::take(2)) {
    words.push_back(graph.shape(input).to_string());
  }
  if (!node.outputs.empty()) {
    words.push_back("-> " + graph.shape(node.outputs[0]).to_string());
  }
  return join(words, " ");
}

std::string window_of(const Op& op) {
  return std::visit(
      [](const auto& kind) -> std::string {
        if constexpr (requires { kind.geometry.window; }) {
          const auto& [rows, columns] = kind.geometry.window;
          return formatted("{}x{} stride {}", rows.size, columns.size, rows.stride);
        } else {
          return "";
        }
      },
      op);
}

int64_t bytes_touched(const Graph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const std::vector<Value>& values : {node.reads(), node.outputs}) {
    for (const Value value : values) {
      bytes += graph.stored_bytes(value);
    }
  }
  return bytes;
}

const char* phase_name(Phase phase) {
  constexpr std::array kNames = {"forward", "backward", "apply"};
  return kNames.at(static_cast<size_t>(phase));
}

std::vector<Value> gradients_of_updates(const Graph& graph) {
  std::vector<Value> gradients;
  for (const Node& node : graph.nodes()) {
    if (node.is<Update>()) {
      gradients.push_back(node.inputs[1]);
    }
  }
  return gradients;
}

std::vector<std::string> layer_names(const Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes();
  const std::vector<std::string> layers = layers_of_values(graph);
  const Uses uses(graph);
  std::vector<std::string> names;
  for (const Node& node : nodes) {
    std::string name = own_layer(node.composite ? *node.composite : node, layers);
    if (name.empty() && node.phase == Phase::kForward && !node.inputs.empty()) {
      const std::optional<size_t> producer = uses.producer(node.inputs[0]);
      name = producer ? names[*producer] : "input";
    }
    names.push_back(name);
  }
  // Gradients flow the other way, so there it is the reader that belongs to the earlier layer.
  for (size_t index = nodes.size(); index-- > 0;) {
    if (names[index].empty()) {
      const std::vector<Value>& outputs = nodes[index].outputs;
      const bool read = !outputs.empty() && !uses.readers(outputs[0]).empty();
      const size_t reader = read ? uses.readers(outputs[0]).front() : nodes.size();
      names[index] = reader < nodes.size() ? names[reader] : "loss";
    }
  }
  return names;
}

}  // namespace cnnbench::graph
