#include "engines/cuda/lowering/schedule.h"

#include <algorithm>
#include <stdexcept>
#include <variant>

#include "engines/cuda/lowering/ops.h"

namespace cnnbench::cuda {
namespace {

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
                      .rounding = whole.rounding});
  }
}

}  // namespace cnnbench::cuda
