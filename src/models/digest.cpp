#include "models/digest.h"

#include <map>
#include <type_traits>
#include <variant>

#include "base/format.h"
#include "base/random.h"
#include "graph/builder.h"

namespace cnnbench {
namespace {

std::string window_settings(const Window& window) {
  std::string text;
  for (const WindowAxis& axis : {window.rows, window.columns}) {
    text += formatted("{}/{} {},{} ", axis.size, axis.stride, axis.pad_before, axis.pad_after);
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
        } else {
          return "";
        }
      },
      op);
}

}  // namespace

std::string network_digest(const Model& model, int64_t classes) {
  Graph graph;
  const Value images = graph.add_input({Shape{2, model.image_side, model.image_side, 3}});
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

}  // namespace cnnbench
