#include "models/summary.h"

#include <map>
#include <type_traits>
#include <variant>

#include "base/random.h"
#include "base/text.h"
#include "graph/builder.h"

namespace cnnbench::models {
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

std::string window_settings(const Window& window) {
  std::string text;
  for (const WindowAxis& axis : {window.rows, window.columns}) {
    text += formatted("{}/{} {},{} ", axis.size, axis.stride, axis.pad_before, axis.pad_after);
    text += axis.dilation > 1 ? formatted("dilation {} ", axis.dilation) : "";
  }
  return text;
}

// Those that the shapes of its inputs and output do not show.
std::string op_settings(const Op& op) {
  return std::visit(
      []<typename Kind>(const Kind& kind) -> std::string {
        if constexpr (requires { kind.geometry.window; }) {
          return window_settings(kind.geometry.window);
        } else if constexpr (requires { kind.window; }) {
          return window_settings(kind.window);
        } else if constexpr (requires { kind.epsilon; }) {
          return formatted("{}", kind.epsilon);
        } else if constexpr (std::is_same_v<Kind, Dropout>) {
          return formatted("{} {}", kind.keep, kind.whole_examples);
        } else if constexpr (std::is_same_v<Kind, Relu>) {
          return formatted("{}", kind.cap);
        } else if constexpr (std::is_same_v<Kind, LocalResponseNorm>) {
          return formatted("{} {}", kind.radius, kind.alpha);
        } else if constexpr (std::is_same_v<Kind, Unary>) {
          const UnaryFunction& function = kind.function;
          return function.alpha == 0 && function.beta == 0
                     ? ""
                     : formatted("{} {}", function.alpha, function.beta);
        } else if constexpr (std::is_same_v<Kind, Attention>) {
          return formatted("{} {}", kind.heads, kind.scale);
        } else if constexpr (std::is_same_v<Kind, Resample>) {
          return formatted("{} {}", kind.axis, kind.taps->sources.size());
        } else {
          return "";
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
        layer.variables = layer.variables.empty() ? name : name.substr(0, name.find_last_of("/.") + 1);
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

std::string network_digest(const Model& model, int64_t classes) {
  Graph graph;
  const Value images = graph.add_input({model.input_shape(2)});
  Builder builder(graph, {});
  const Value features = model.features(builder, images);
  const Value logits =
      model.features_are_logits ? features : builder.dense_linear(features, {.features = classes});

  // Each value's hash covers all that it is computed from, so the order of the nodes has no part.
  const auto hash_of = [&](Value value, const std::string& origin) {
    return Random(0).fork(origin).fork(graph.shape(value).to_string());
  };
  std::map<Value, uint64_t> hashes;
  hashes[images] = hash_of(images, "images").bits();
  for (const Variable& variable : graph.variables()) {
    hashes[variable.value] = hash_of(variable.value, variable.name).bits();
  }
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty()) {
      continue;
    }
    Random hash = hash_of(node.outputs[0], formatted("{} {}", op_name(node.op), op_settings(node.op)));
    for (const Value input : node.inputs) {
      hash = hash.fork(hashes[input]);  // 0 for a constant without a node, such as dropout's seed
    }
    hashes[node.outputs[0]] = hash.bits();
  }
  return formatted("{:016x}", hashes.at(logits));
}

}  // namespace cnnbench::models
