#include "models/summary.h"

#include <map>
#include <type_traits>
#include <variant>

#include "base/format.h"

namespace cnnbench {
namespace {

std::string describe(const Window& window) {
  const std::string stride = window.rows.stride > 1 ? formatted("/{}", window.rows.stride) : "";
  return formatted(" {}x{}{}", window.rows.size, window.columns.size, stride);
}

// In the words of model files, where those have one.
std::string describe(const Op& op) {
  return std::visit(
      []<typename Kind>(const Kind& kind) -> std::string {
        if constexpr (requires { kind.geometry.window; }) {
          return std::string(Kind::kName) + describe(kind.geometry.window);
        } else if constexpr (requires { kind.window; }) {
          return std::string(Kind::kName) + describe(kind.window);
        } else if constexpr (std::is_same_v<Kind, Dropout>) {
          return formatted("{} keep={:.3}", kind.whole_examples ? "drop_path" : "dropout", kind.keep);
        } else if constexpr (std::is_same_v<Kind, Relu>) {
          return kind.cap == 6 ? "relu6" : "relu";
        } else {
          return std::is_same_v<Kind, MatMul> ? "dense" : std::string(op_name(kind));
        }
      },
      op);
}

}  // namespace

int64_t count_parameters(const Graph& graph) {
  int64_t count = 0;
  for (const Variable& variable : graph.variables()) {
    count += variable.role == Variable::Role::kTrainable ? graph.shape(variable.value).elements() : 0;
  }
  return count;
}

std::vector<LayerSummary> summarize_layers(const Graph& graph, Value images, Value logits) {
  std::map<int, const Variable*> trainable;
  for (const Variable& variable : graph.variables()) {
    if (variable.role == Variable::Role::kTrainable) {
      trainable[variable.value.id] = &variable;
    }
  }
  std::vector<LayerSummary> layers = {{.description = "images", .output = graph.shape(images)}};
  std::map<int, size_t> layer_of = {{images.id, 0}};
  for (auto part = graph.nodes().begin(); part != graph.nodes().end() && !layer_of.contains(logits.id);
       ++part) {
    const Node* node = part->composite ? part->composite.get() : &*part;
    if (part->outputs != node->outputs) {
      continue;  // an expanded composite is listed once, at its last part
    }
    LayerSummary layer{.description = describe(node->op),
                       .flops = op_flops(node->op, graph.types(node->inputs))};
    for (const Value input : node->inputs) {
      if (const auto source = layer_of.find(input.id); source != layer_of.end()) {
        layer.sources.push_back(source->second);
      } else if (const auto variable = trainable.find(input.id); variable != trainable.end()) {
        const std::string& name = variable->second->name;
        layer.variables = layer.variables.empty() ? name : name.substr(0, name.rfind('/') + 1);
        layer.parameters += graph.shape(input).elements();
      }
    }
    if (!layer.sources.empty()) {  // not a constant, nor the update of moving statistics
      layer.output = graph.shape(node->outputs.front());
      layer_of[node->outputs.front().id] = layers.size();
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

}  // namespace cnnbench
