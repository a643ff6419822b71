#include "engines/cuda/lowering/schedule.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/pass_names.h"
#include "graph/graph.h"
#include "graph/passes/passes.h"

namespace cnnbench::engines::cuda {
namespace {

// A kernel opts in to the parts that it implements. Any other epilogue stays a node of its own.
bool takes_epilogue(const Node& node) {
  const Epilogue& epilogue = node.epilogue;
  if (epilogue.scale || epilogue.shift || (epilogue.activation && !epilogue.relu())) {
    return false;
  }
  const bool adds =
      node.is<AveragePoolGradient, BatchNormGradient, Conv, ConvInputGradient, DepthwiseInputGradient,
              GeneralConv, GeneralInputGradient, MaxPoolGradient, SpatialMeanGradient>();
  return node.is<BatchNorm, BiasAdd, Normalize>() || (node.is<Add>() && !epilogue.addend) ||
         (adds && !epilogue.activation);
}

// The libraries get dense tensors only.
bool takes_view(const Graph& graph, const Node& node, Value value) {
  return (node.traits().takes_views || node.is<Dropout>()) && graph.shape(value).rank() == 4 &&
         !node.is_weights(value);
}

// Whether the host sees the value, or a kernel reaches it through a plain pointer to floats.
bool needs_fp32(const Graph& graph, const Uses& uses, Value value) {
  const std::vector<Node>& nodes = graph.nodes();
  const std::optional<size_t> producer = uses.producer(value);
  if (!producer || graph.shape(value).rank() < 2 || graph.type(value).element != ElementType::kFloat32 ||
      nodes[*producer].traits().fp32_output) {
    return true;
  }
  return std::ranges::any_of(uses.readers(value), [&](size_t reader) {
    return reader == nodes.size() || nodes[reader].traits().fp32_inputs ||
           (nodes[reader].traits().takes_views && nodes[reader].is_weights(value));
  });
}

// No node converts: our kernels read any type, and the operands of a library are staged if need be.
void choose_types(Graph& graph, ElementType element) {
  const Uses uses(graph);
  for (Value value; ++value.id < graph.value_count();) {
    Storage& storage = graph.mutable_storage(value);
    const bool fp32 = needs_fp32(graph, uses, value);
    if (storage.reshaped && fp32) {
      storage = {};
    }
    storage.element = fp32 ? graph.type(value).element : element;
  }
  for (const Node& node : graph.nodes()) {
    if (node.traits().mixes_precisions && !has_16_bit_input_of_output_size(graph, node)) {
      graph.mutable_storage(node.outputs[0]).element = ElementType::kFloat32;
    }
  }
  for (Value value; ++value.id < graph.value_count();) {
    if (Storage& storage = graph.mutable_storage(value); storage.whole) {
      storage.element = graph.storage(*storage.whole).element;
    }
  }
}

void lower_nodes(Lowering& lowering, const std::function<std::byte*(size_t)>& scratch_of) {
  const std::vector<Node>& nodes = lowering.graph.nodes();
  lowering.needs.resize(nodes.size());
  lowering.schedule.calls.resize(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (lowering.done_early.contains(index)) {
      continue;
    }
    Site site(lowering, index, scratch_of(index));
    std::visit(
        [&]<typename Kind>(const Kind& op) {
          if constexpr (HasLowering<Kind>) {
            lower(op, site);
          } else {
            throw std::logic_error("an op without a lowering was not expanded");
          }
        },
        nodes[index].op);
  }
}

}  // namespace

bool has_lowering(const Node& node) {
  return std::visit([]<typename Kind>(const Kind& /*op*/) { return HasLowering<Kind>; }, node.op);
}

Graph optimize(Graph graph, const Target& target) {
  graph = expand_unsupported(std::move(graph), has_lowering);
  remove_dead_nodes(graph);
  if (target.runs(kFuseAdd)) {
    fuse_add(graph, takes_epilogue);
  }
  if (target.runs(kFuseRelu)) {
    fuse_relu(graph, takes_epilogue);
  }
  if (target.runs(kFuseReluGradient)) {
    fuse_relu_gradient(graph);
  }
  if (target.runs(kShareChannels)) {
    share_channels(graph, [&](const Node& node, Value value) { return takes_view(graph, node, value); });
  }
  choose_types(graph, element_of(target.precision));
  graph.verify();
  return graph;
}

Plan make_plan(Graph graph, const Target& target) {
  // Stands for every address, and is aligned like them, so that the same kernels get chosen.
  alignas(kTensorAlignment) static std::byte anywhere[kTensorAlignment];
  Lowering lowering{.graph = graph, .target = target, .lasting = anywhere};
  lowering.schedule.addresses.assign(graph.value_count(), anywhere);
  lower_nodes(lowering, [](size_t /*node*/) { return anywhere; });

  Graph with_extra_reads = graph;
  for (const auto& [node, value] : lowering.extra_reads) {
    with_extra_reads.mutable_nodes()[node].inputs.push_back(value);
  }
  return {.graph = std::move(graph),
          .memory = plan_memory(with_extra_reads, lowering.needs, Reuse::kAfterLastRead),
          .lasting_bytes = lowering.lasting_bytes,
          .layers = std::move(lowering.layers)};
}

Schedule make_schedule(const Plan& plan, const Target& target, std::byte* arena,
                       const std::function<std::byte*(const Variable&)>& address_of) {
  Lowering lowering{.graph = plan.graph, .target = target, .lasting = arena + plan.memory.bytes};
  std::vector<std::byte*>& addresses = lowering.schedule.addresses;
  for (const std::optional<int64_t>& offset : plan.memory.values) {
    addresses.push_back(offset ? arena + *offset : nullptr);
  }
  for (const Variable& variable : plan.graph.variables()) {
    addresses[variable.value.id] = address_of(variable);
  }
  lower_nodes(lowering, [&](size_t node) { return arena + plan.memory.scratch[node]; });
  if (lowering.lasting_bytes != plan.lasting_bytes) {
    throw std::logic_error("a graph was lowered otherwise than it was planned");
  }
  return std::move(lowering.schedule);
}

void add_pieces(std::vector<Piece>& pieces, Piece whole, int64_t elements) {
  whole.position = pieces.empty() ? 0 : pieces.back().position + pieces.back().elements;
  for (int64_t first = 0; first < elements; first += Piece::kMostElements) {
    const auto moved = [&](auto* start) { return start == nullptr ? start : start + first; };
    pieces.push_back({.values = moved(whole.values),
                      .gradients = moved(whole.gradients),
                      .slots = {moved(whole.slots[0]), moved(whole.slots[1])},
                      .position = whole.position + first,
                      .elements = to_int(std::min<int64_t>(Piece::kMostElements, elements - first)),
                      .weight_decay = whole.weight_decay,
                      .decoupled_decay = whole.decoupled_decay,
                      .rounding = whole.rounding});
  }
}

}  // namespace cnnbench::engines::cuda
