#include "training/self_check_ops.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>
#include <variant>
#include <vector>

#include "base/floats.h"
#include "base/random.h"
#include "training/weights.h"

namespace cnnbench::training {
namespace {

constexpr int64_t kMostOpBytes = 16 << 20;  // more would hold up the start, and take unplanned memory

int64_t operand_bytes(const graph::Graph& graph) {
  int64_t bytes = graph.type(graph.outputs().front()).bytes();
  for (const graph::Value value : fed_values(graph)) {
    bytes += graph.type(value).bytes();
  }
  return bytes;
}

// Each shrink() makes an op and its inputs smaller, where the reference engine would take seconds. What picks
// a kernel stays.

void shrink(const auto& /*op*/, graph::Types& /*inputs*/) {}

template <typename Geometry, graph::ConvResult kResult>
void shrink(graph::ConvOp<Geometry, kResult>& op, graph::Types& inputs) {
  constexpr int64_t kMostOutputs = 9;
  constexpr int64_t kMostChannels = 64;
  Geometry& geometry = op.geometry;
  for (graph::WindowAxis* axis : {&geometry.window.rows, &geometry.window.columns}) {
    // Enough stays for a dilated window to have several taps on the image.
    const int64_t spare =
        std::min(axis->output() - kMostOutputs, (axis->input - axis->dilation - 1) / axis->stride);
    axis->input -= std::max<int64_t>(spare, 0) * axis->stride;
  }
  if constexpr (requires { geometry.in_channels; }) {
    int64_t groups = 1;
    if constexpr (requires { geometry.groups; }) {
      groups = geometry.groups;
    }
    const int64_t ins = std::min(geometry.in_channels / groups, kMostChannels);
    const int64_t outs = std::min(geometry.out_channels / groups, kMostChannels);
    if constexpr (requires { geometry.groups; }) {
      groups = geometry.groups = std::min(groups, std::max<int64_t>(2, kMostChannels / ins));
    }
    geometry.in_channels = groups * ins;
    geometry.out_channels = groups * outs;
  }
  inputs = {
      {kResult == graph::ConvResult::kInputGradient ? geometry.output_shape() : geometry.input_shape()},
      {kResult == graph::ConvResult::kWeightGradient ? geometry.output_shape() : geometry.kernel_shape()}};
}

// The scale is set to suit the noise: large scores would magnify rounding.
void shrink(graph::Attention& op, graph::Types& inputs) {
  constexpr int64_t kMostTokens = 41;
  const int64_t heads = std::min<int64_t>(op.heads, 2);
  for (TensorType& input : inputs) {
    const Shape& shape = input.shape;
    input.shape = {1, std::min(shape.rows() / shape[0], kMostTokens), 1, shape.channels() / op.heads * heads};
  }
  const int64_t features = inputs[0].shape.channels() / heads;
  op = {.heads = heads, .scale = 1 / std::sqrt(static_cast<float>(features))};
}

void shrink(graph::AttentionGradient& op, graph::Types& inputs) { shrink(op.attention, inputs); }

// A file's own numbers may be infinite, as in a mask, or lie outside the range of 16 bits.
void shrink(graph::Fill& op, graph::Types& /*inputs*/) { op.value = 1.5F; }

void shrink(graph::Constant& op, graph::Types& /*inputs*/) {
  std::vector<float> noise(op.shape.elements());
  Random(1).fill_truncated_normal(noise, 0, 1);
  op = graph::Constant::of(op.shape, std::move(noise));
}

// The gradient of a mean over a whole image would also underflow in fp16.
void shrink_loss(graph::Types& inputs) {
  if (inputs[0].shape.rank() > 2) {
    inputs[0].shape = {3, 4, 5, inputs[0].shape.channels()};
    inputs[1].shape = {3, 4, 5};
  }
}

// The node alone, with one example if it is large. Inputs and outputs are always fp32, so in 16 bits
// `copies` come between them and the node. It then reads and writes what it would inside a network.
graph::Graph node_alone(const graph::Graph& source, const graph::Node& node, bool copies) {
  graph::Op op = node.op;
  graph::Types types = source.types(node.inputs);
  std::visit([&](auto& kind) { shrink(kind, types); }, op);
  if (node.is<graph::SoftmaxCrossEntropy, graph::SoftmaxCrossEntropyGradient>()) {
    shrink_loss(types);
  }
  const auto build = [&](bool one_example) {
    graph::Graph graph;
    const auto copied = [&](graph::Value value) {
      return copies && graph.type(value).element == ElementType::kFloat32 ? graph.add(graph::Copy{}, {value})
                                                                          : value;
    };
    std::vector<graph::Value> operands;
    for (const graph::Value input : node.inputs) {
      TensorType type = types[operands.size()];
      if (std::ranges::count(source.variables(), input, &graph::Variable::value) > 0) {
        operands.push_back(graph.add_variable({.name = std::to_string(operands.size())}, type.shape));
        continue;
      }
      if (one_example && type.shape.rank() > 1) {
        std::vector<int64_t> sizes(type.shape.sizes().begin(), type.shape.sizes().end());
        sizes[0] = 1;
        type.shape = Shape(sizes);
      }
      operands.push_back(copied(graph.add_input(type)));
    }
    for (const graph::Value output : graph.add_node(op, operands)) {
      if (graph.type(output).element == ElementType::kFloat32) {
        graph.add_output(copied(output));
      }
    }
    return graph;
  };
  graph::Graph whole = build(false);
  try {
    return operand_bytes(whole) > kMostOpBytes ? build(true) : whole;
  } catch (const graph::GraphError&) {  // the op holds the batch size
    return whole;
  }
}

}  // namespace

std::string kind_of_node(const graph::Graph& graph, const graph::Node& node) {
  std::string kind(graph::op_name(node.op));
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.geometry.groups; }) {
          const graph::GeneralGeometry& geometry = op.geometry;
          kind += geometry.groups == 1                      ? ""
                  : geometry.groups == geometry.in_channels ? " of each channel"
                                                            : " in groups";
          kind += geometry.window.is_dilated() ? " with dilation" : "";
        } else if constexpr (requires { op.smoothing; }) {
          kind += graph.shape(node.inputs[0]).rank() > 2 ? " of pixels" : "";
          kind += op.smoothing != 0 ? " with smoothing" : "";
        } else if constexpr (requires { op.taps; }) {
          kind += op.inner_elements(graph.shape(node.inputs[0])) == 1 ? " of the last axis" : "";
        }
      },
      node.op);
  return kind;
}

std::map<std::string, graph::Graph> ops_alone(const graph::Graph& graph, const std::set<std::string>& covered,
                                              engines::Precision precision) {
  std::set<graph::Value> side_outputs;  // such as where a maximum lay, which noise cannot stand in for
  std::map<std::string, graph::Graph> smallest;
  for (const graph::Node& node : graph.nodes()) {
    if (node.outputs.empty() || graph::writes_variables(node.op) || node.is<graph::CheckFinite>()) {
      continue;  // the optimizer's part, not the network's
    }
    if (node.phase == graph::Phase::kForward) {
      side_outputs.insert(node.outputs.begin() + 1, node.outputs.end());
    }
    const std::string kind = kind_of_node(graph, node);
    bool suits = !covered.contains(kind) && graph.type(node.outputs[0]).element == ElementType::kFloat32;
    for (const graph::Value input : node.inputs) {
      const TensorType& type = graph.type(input);
      suits &= !side_outputs.contains(input) &&
               (type.element == ElementType::kFloat32 || type.element == ElementType::kInt32);
    }
    if (suits) {
      const graph::Graph alone = node_alone(graph, node, precision != engines::Precision::kFp32);
      graph::Graph& best = smallest.try_emplace(kind, alone).first->second;
      if (operand_bytes(alone) < operand_bytes(best)) {
        best = alone;
      }
    }
  }
  std::erase_if(smallest, [](const auto& entry) { return operand_bytes(entry.second) > kMostOpBytes; });
  return smallest;
}

std::vector<graph::Value> fed_values(const graph::Graph& graph) {
  std::vector<graph::Value> fed = graph.inputs();
  std::ranges::transform(graph.variables(), std::back_inserter(fed), &graph::Variable::value);
  return fed;
}

// Floats are exact in 16 bits, so rounding flips no comparison, and far from zero, so they can divide.
// Integers are valid as indices into any axis of a float operand.
void feed_op(const graph::Graph& graph, engines::Program& program) {
  const std::vector<graph::Value> operands = fed_values(graph);
  int64_t index_bound = 64;
  for (const auto& [shape, element] : graph.types(operands)) {
    for (const int64_t size : shape.sizes()) {
      index_bound = element == ElementType::kFloat32 ? std::min(index_bound, size) : index_bound;
    }
  }
  for (const bool is_signed : {true, false}) {  // a root or a logarithm needs the second
    Random random(1);
    for (const graph::Value operand : operands) {
      HostTensor noise(graph.type(operand));
      if (noise.type().element == ElementType::kInt32) {
        std::ranges::generate(noise.values<int32_t>(),
                              [&] { return static_cast<int32_t>(random.below(index_bound)); });
      } else {
        std::ranges::generate(noise.values<float>(), [&] {
          const float size = static_cast<float>(16 + random.below(112)) / 64;
          return is_signed && random.below(2) == 0 ? -size : size;
        });
      }
      program.write(operand, noise.bytes());
    }
    program.run_step();
    if (is_finite(read_tensor(graph, program, graph.outputs().front()))) {
      return;
    }
  }
}

}  // namespace cnnbench::training
