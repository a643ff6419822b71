#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "graph/graph.h"
#include "graph/passes/passes.h"

namespace cnnbench::graph {
namespace {

// A node's work, restated as an epilogue on one of its inputs.
struct Tail {
  Value input;
  Epilogue epilogue;
  std::optional<Node> preparation;  // computes the epilogue's values, if they do not exist yet
};

// The two in turn, if one epilogue can express that.
std::optional<Epilogue> chain(const Epilogue& first, const Epilogue& second) {
  const bool out_of_order = first.activation || (second.addend && first.addend) ||
                            (second.shift && (first.shift || first.addend)) ||
                            (second.scale && !first.empty());
  if (out_of_order) {
    return std::nullopt;
  }
  return Epilogue{.scale = first.scale ? first.scale : second.scale,
                  .shift = first.shift ? first.shift : second.shift,
                  .addend = first.addend ? first.addend : second.addend,
                  .activation = second.activation};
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

// Whether the node is a batch norm whose output follows from its input alone, perhaps through an activation.
bool is_plain_norm(const Node& node) {
  return node.is<BatchNorm>() && !node.epilogue.scale && !node.epilogue.shift && !node.epilogue.addend;
}

// Whether `activation` is the ReLU of the very norm that `gradient` differentiates.
bool is_relu_of_norm(const Graph& graph, const Uses& uses, Value activation, const Node& gradient) {
  const std::optional<size_t> producer = uses.producer(activation);
  if (!producer) {
    return false;
  }
  const Node& norm = graph.nodes()[*producer];
  const Value mean = gradient.inputs[4];
  return is_plain_norm(norm) && norm.epilogue.relu() && norm.outputs[1] == mean;
}

}  // namespace

void fold_normalize(Graph& graph, const EpilogueSupport& supports) {
  // A norm without gamma reads a Fill, which must not stand between it and its convolution.
  std::ranges::stable_partition(graph.mutable_nodes(), [&](const Node& node) {
    return node.is<Fill>() && graph.shape(node.outputs[0]).rank() <= 1 && node.phase == Phase::kForward &&
           node.epilogue.empty();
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
    return Tail{.input = node.inputs[0], .epilogue = {.activation = std::get<Relu>(node.op)}};
  });
  fuse_tails<Unary>(graph, supports, [](const Node& node, const Uses& /*uses*/) {
    return Tail{.input = node.inputs[0], .epilogue = {.activation = std::get<Unary>(node.op)}};
  });
}

void fuse_broadcast(Graph& graph) {
  std::vector<Node>& nodes = graph.mutable_nodes();
  const Uses uses(graph);
  for (Node& node : nodes) {
    for (size_t index = 0; index < 2 && node.is<Add>() && node.epilogue.empty(); ++index) {
      const std::optional<size_t> producer = uses.producer(node.inputs[index]);
      if (producer && nodes[*producer].is<Broadcast>() && nodes[*producer].epilogue.empty()) {
        node.op = Binary{Arithmetic::kAdd};
        node.inputs = {node.inputs[1 - index], nodes[*producer].inputs[0]};
      }
    }
  }
  remove_dead_nodes(graph);
}

void fuse_relu_gradient(Graph& graph) {
  using ReluMask = BatchNormGradient::ReluMask;
  std::vector<Node>& nodes = graph.mutable_nodes();
  const Uses uses(graph);
  for (Node& relu : nodes) {
    if (!relu.is<ReluGradient>() || !relu.epilogue.empty()) {
      continue;
    }
    const Value masked = relu.outputs[0];
    const std::vector<size_t>& readers = uses.readers(masked);
    if (readers.empty() || readers[0] == nodes.size()) {
      continue;
    }
    // Only the first reader can take over, since it must then supply the others.
    Node& host = nodes[readers[0]];
    auto* norm = std::get_if<BatchNormGradient>(&host.op);
    if (norm == nullptr || norm->mask != ReluMask::kNone || norm->function || host.inputs[0] != masked ||
        std::ranges::count(readers, readers[0]) != 1) {
      continue;
    }
    const Value activation = relu.inputs[1];
    host.inputs[0] = relu.inputs[0];
    norm->relu = std::get<ReluGradient>(relu.op).relu;
    if (readers.size() == 1 && is_relu_of_norm(graph, uses, activation, host)) {
      norm->mask = ReluMask::kRecomputed;
    } else {
      norm->mask = ReluMask::kGiven;
      host.inputs.push_back(activation);
      host.outputs.push_back(masked);
    }
    relu.outputs.clear();
  }
  std::erase_if(nodes, [](const Node& node) { return node.is<ReluGradient>() && node.outputs.empty(); });
}

void fuse_function_gradient(Graph& graph) {
  std::vector<Node>& nodes = graph.mutable_nodes();
  const Uses uses(graph);
  for (Node& through : nodes) {
    if (!through.is<UnaryGradient>() || !through.epilogue.empty()) {
      continue;
    }
    const std::optional<size_t> norm = uses.producer(through.inputs[1]);
    const std::vector<size_t>& readers = uses.readers(through.outputs[0]);
    if (!norm || !nodes[*norm].is<BatchNorm>() || !nodes[*norm].epilogue.empty() || readers.size() != 1 ||
        readers[0] == nodes.size()) {
      continue;
    }
    Node& host = nodes[readers[0]];
    auto* gradient = std::get_if<BatchNormGradient>(&host.op);
    if (gradient != nullptr && host.outputs.size() == 3 && host.inputs[0] == through.outputs[0] &&
        host.inputs[4] == nodes[*norm].outputs[1] && gradient->mask == BatchNormGradient::ReluMask::kNone) {
      gradient->function = std::get<UnaryGradient>(through.op).function;
      host.inputs[0] = through.inputs[0];
      host.outputs.push_back(std::exchange(through.outputs, {})[0]);
    }
  }
  std::erase_if(nodes, [](const Node& node) { return node.is<UnaryGradient>() && node.outputs.empty(); });
}

void recompute_norms(Graph& graph) {
  const Uses uses(graph);
  const std::vector<Node> before = std::exchange(graph.mutable_nodes(), {});
  const auto is_kept = [&](Value value) {
    return std::ranges::any_of(uses.readers(value), [&](size_t reader) {
      return reader < before.size() && before[reader].phase == Phase::kBackward;
    });
  };

  std::map<Value, Value> recomputed;
  for (Node node : before) {
    for (Value& input : node.inputs) {
      const std::optional<size_t> producer = uses.producer(input);
      if (node.phase != Phase::kBackward || !producer) {
        continue;
      }
      const Node& maker = before[*producer];
      // A norm with a function such as SiLU would cost a light network 7% of its step.
      const bool is_cheap = (is_plain_norm(maker) && !maker.epilogue.function()) ||
                            (maker.is<Unary>() && maker.epilogue.empty());
      if (!is_cheap || maker.phase != Phase::kForward || maker.outputs[0] != input ||
          !is_kept(maker.inputs[0])) {
        continue;
      }
      if (!recomputed.contains(input)) {
        const auto* norm = std::get_if<BatchNorm>(&maker.op);
        std::vector<Value> inputs = maker.inputs;
        inputs.insert(inputs.end(), maker.outputs.begin() + 1,
                      maker.outputs.end());  // a batch norm's statistics
        Node again =
            graph.make_node(norm != nullptr ? Normalize{norm->epsilon} : maker.op, inputs, Phase::kBackward);
        again.epilogue = maker.epilogue;
        recomputed[input] = again.outputs[0];
        graph.mutable_nodes().push_back(std::move(again));
      }
      input = recomputed[input];
    }
    graph.mutable_nodes().push_back(std::move(node));
  }
}

}  // namespace cnnbench::graph
