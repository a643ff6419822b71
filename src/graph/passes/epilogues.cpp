#include <algorithm>
#include <optional>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/passes/uses.h"

namespace cnnbench {
namespace {

// A node's work, restated as an epilogue on one of its inputs.
struct Tail {
  Value input;
  Epilogue epilogue;
  std::optional<Node> preparation;  // computes the epilogue's values, if they do not exist yet
};

// The two in turn, if one epilogue can express that.
std::optional<Epilogue> chain(const Epilogue& first, const Epilogue& second) {
  const bool out_of_order = first.relu || (second.addend && first.addend) ||
                            (second.shift && (first.shift || first.addend)) ||
                            (second.scale && !first.empty());
  if (out_of_order) {
    return std::nullopt;
  }
  return Epilogue{.scale = first.scale ? first.scale : second.scale,
                  .shift = first.shift ? first.shift : second.shift,
                  .addend = first.addend ? first.addend : second.addend,
                  .relu = second.relu};
}

// Fuses each node of type Kind into the producer of the input that to_tail(node, uses) names.
template <typename Kind, typename ToTail>
void fuse_tails(Graph& graph, const EpilogueSupport& supports, const ToTail& to_tail) {
  std::vector<Node>& nodes = graph.mutable_nodes();
  Uses uses(graph);
  std::vector<bool> absorbed(nodes.size());
  std::vector<std::optional<Node>> preparations(nodes.size());

  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    if (!node.is<Kind>() || !node.epilogue.empty()) {
      continue;
    }
    Tail tail = to_tail(node, uses);
    const std::optional<size_t> host = uses.producer(tail.input);
    if (!host || nodes[*host].outputs[0] != tail.input || nodes[*host].phase != node.phase ||
        uses.readers(tail.input).size() != 1) {
      continue;
    }
    // The work moves up to the host, so all else that it reads must exist by then, and be unchanged.
    const bool too_early = std::ranges::any_of(node.inputs, [&](Value other) {
      const auto writes_between = [&](size_t reader) {
        return reader > *host && reader < index && writes_variables(nodes[reader].op);
      };
      return other != tail.input &&
             (uses.producer(other) >= host || std::ranges::any_of(uses.readers(other), writes_between));
    });
    const std::optional<Epilogue> epilogue = chain(nodes[*host].epilogue, tail.epilogue);
    if (too_early || !epilogue) {
      continue;
    }
    Node fused = nodes[*host];
    fused.epilogue = *epilogue;
    fused.outputs[0] = node.outputs[0];
    if (supports(fused)) {
      uses.set_producer(fused.outputs[0], *host);
      nodes[*host] = std::move(fused);
      preparations[*host] = std::move(tail.preparation);
      absorbed[index] = true;
    }
  }

  std::vector<Node> kept;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (std::optional<Node>& preparation = preparations[index]) {
      kept.push_back(std::move(*preparation));
    }
    if (!absorbed[index]) {
      kept.push_back(std::move(nodes[index]));
    }
  }
  nodes = std::move(kept);
}

}  // namespace

void fold_normalize(Graph& graph, const EpilogueSupport& supports) {
  // A norm without gamma reads a Fill, which must not stand between it and its convolution.
  std::ranges::stable_partition(graph.mutable_nodes(), [](const Node& node) {
    return node.is<Fill>() && node.phase == Phase::kForward && node.epilogue.empty();
  });
  fuse_tails<Normalize>(graph, supports, [&](const Node& node, const Uses& /*uses*/) {
    Node factors = graph.make_node(NormalizeFactors{std::get<Normalize>(node.op).epsilon},
                                   {node.inputs.begin() + 1, node.inputs.end()}, node.phase);
    const Epilogue epilogue{.scale = factors.outputs[0], .shift = factors.outputs[1]};
    return Tail{.input = node.inputs[0], .epilogue = epilogue, .preparation = std::move(factors)};
  });
}

void fuse_bias(Graph& graph, const EpilogueSupport& supports) {
  fuse_tails<BiasAdd>(graph, supports, [](const Node& node, const Uses& /*uses*/) {
    return Tail{.input = node.inputs[0], .epilogue = {.shift = node.inputs[1]}};
  });
}

void fuse_add(Graph& graph, const EpilogueSupport& supports) {
  fuse_tails<Add>(graph, supports, [](const Node& node, const Uses& uses) {
    const size_t later = uses.producer(node.inputs[0]) > uses.producer(node.inputs[1]) ? 0 : 1;
    return Tail{.input = node.inputs[later], .epilogue = {.addend = node.inputs[1 - later]}};
  });
}

void fuse_relu(Graph& graph, const EpilogueSupport& supports) {
  fuse_tails<Relu>(graph, supports, [](const Node& node, const Uses& /*uses*/) {
    return Tail{.input = node.inputs[0], .epilogue = {.relu = std::get<Relu>(node.op)}};
  });
}

}  // namespace cnnbench
