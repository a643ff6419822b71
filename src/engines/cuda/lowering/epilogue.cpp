#include "engines/cuda/lowering/epilogue.h"

#include <algorithm>

#include "engines/cuda/pass_names.h"

namespace cnnbench::cuda {
namespace {

void defer_norm(const Affine& kernel, Site& site) {
  const Node& node = site.node();
  const size_t reader = site.lowering().uses.readers(node.outputs[0])[0];
  site.lowering().deferred_norms[node.outputs[0]] = kernel;
  for (const std::span<const Value> values : {std::span(node.inputs), std::span(node.outputs).subspan(1)}) {
    for (const Value value : values) {
      site.lowering().extra_reads.emplace_back(reader, value);
    }
  }
}

bool is_read_as_relu_record(Value output, const Site& site) {
  const std::vector<Node>& nodes = site.graph().nodes();
  return std::ranges::any_of(site.lowering().uses.readers(output), [&](size_t reader) {
    return reader < nodes.size() && nodes[reader].is<BatchNormGradient, ReluGradient>() &&
           nodes[reader].inputs.back() == output;
  });
}

uint8_t* keep_relu_bits(Packing packing, Site& site) {
  const Value output = site.node().outputs[0];
  if (!site.target().runs(kReluBits) || packing == Packing::kSingle ||
      !is_read_as_relu_record(output, site)) {
    return nullptr;
  }
  auto* bits =
      reinterpret_cast<uint8_t*>(site.lasting(site.output_shape().elements() / lanes_of(site.out().type)));
  site.lowering().relu_bits[output] = {.data = bits, .packing = packing};
  return bits;
}

}  // namespace

bool is_deferred_norm(const Site& site) {
  const Node& node = site.node();
  const std::vector<Node>& nodes = site.graph().nodes();
  const std::vector<size_t>& readers = site.lowering().uses.readers(node.outputs[0]);
  if (!site.target().runs(kDeferNorm) || !node.is<BatchNorm, Normalize>() || !node.epilogue.empty() ||
      readers.size() != 1 || readers[0] == nodes.size() || site.graph().storage(node.outputs[0]).whole) {
    return false;
  }
  const Node& reader = nodes[readers[0]];
  return reader.is<BatchNorm, Normalize>() && reader.epilogue.addend == node.outputs[0] &&
         reader.phase == node.phase;
}

bool has_deferred_addend(const Site& site) {
  const std::optional<Value>& addend = site.node().epilogue.addend;
  return addend && site.lowering().deferred_norms.contains(*addend);
}

void launch_with_epilogue(Affine kernel, Site& site) {
  if (is_deferred_norm(site)) {
    defer_norm(kernel, site);
    return;
  }
  const Epilogue& epilogue = site.node().epilogue;
  if (has_deferred_addend(site)) {
    const Affine& deferred = site.lowering().deferred_norms.at(*epilogue.addend);
    kernel.addend = deferred.x;
    kernel.addend_norm = deferred.norm;
  } else if (epilogue.addend) {
    kernel.addend = site.addend();
  }
  if (const std::optional<Relu> relu = epilogue.relu()) {
    kernel.floor = 0;
    kernel.cap = relu->cap;
  }
  kernel.y = site.out();
  const std::initializer_list<Rows> tensors = {kernel.x, kernel.addend, kernel.y};
  if (kernel.floor == 0) {
    kernel.relu_bits = keep_relu_bits(Site::common_packing(site.output_shape(), tensors), site);
  }
  site.may_overwrite(0, site.node().inputs[0]);
  site.may_overwrite(0, epilogue.addend);
  site.sweep(kernel, site.output_shape(), tensors);
}

ReluRecord relu_record(const Relu& relu, Value output, std::initializer_list<Rows> others, const Site& site) {
  ReluRecord record{.output = site.rows(output), .cap = relu.cap};
  if (const Precision type = record.output.type; type != Precision::kFp32) {
    record.cap = widen(type, narrow(type, relu.cap));  // what the output holds where it has reached the cap
  }
  const std::map<Value, ReluBits>& kept = site.lowering().relu_bits;
  if (const auto found = kept.find(output);
      found != kept.end() && found->second.packing == Site::common_packing(site.output_shape(), others)) {
    record.bits = found->second.data;
  }
  return record;
}

}  // namespace cnnbench::cuda
