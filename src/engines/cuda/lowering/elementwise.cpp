#include <algorithm>

#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {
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

Affine affine_of_first_input(const Site& site) {
  Affine kernel;
  kernel.x = site.in(0);
  return kernel;
}

// A view is already where it belongs.
void copy_unless_shared(Rows from, Rows to, const Shape& shape, Site& site) {
  if (from.data != to.data) {
    site.add(site.copying(from, to, shape));
  }
}

void launch_response_norm(const LocalResponseNorm& op, Rows x, Rows dy, Site& site) {
  ResponseNorm kernel;
  kernel.x = x;
  kernel.dy = dy;
  kernel.result = site.out();
  kernel.radius = to_int(op.radius);
  kernel.alpha = op.alpha;
  site.sweep(kernel, site.output_shape(), {});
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

void lower(const Add& /*op*/, Site& site) {
  Affine kernel = affine_of_first_input(site);
  kernel.addend = site.in(1);
  site.may_overwrite(0, site.node().inputs[1]);
  launch_with_epilogue(kernel, site);
}

void lower(const BiasAdd& /*op*/, Site& site) {
  Affine kernel = affine_of_first_input(site);
  kernel.bias = site.in_floats(1);
  launch_with_epilogue(kernel, site);
}

void lower(const Copy& /*op*/, Site& site) { launch_with_epilogue(affine_of_first_input(site), site); }

void lower(const Relu& op, Site& site) {
  Affine kernel = affine_of_first_input(site);
  kernel.floor = 0;
  kernel.cap = op.cap;
  launch_with_epilogue(kernel, site);
}

void lower(const ReluGradient& op, Site& site) {
  MaskByRelu kernel;
  kernel.dy = site.in(0);
  kernel.dx = site.out();
  kernel.relu = relu_record(op.relu, site.node().inputs[1], {kernel.dy, kernel.dx}, site);
  site.may_overwrite(0, site.node().inputs[0]);
  site.may_overwrite(0, site.node().inputs[1]);
  site.sweep(kernel, site.output_shape(), {kernel.dy, kernel.relu.output, kernel.dx});
}

void lower(const Concat& /*op*/, Site& site) {
  int64_t first_channel = 0;
  for (size_t input = 0; input < site.node().inputs.size(); ++input) {
    const Shape& part = site.input_shape(input);
    copy_unless_shared(site.in(input), from_channel(site.out(), first_channel), part, site);
    first_channel += part.channels();
  }
}

void lower(const SliceChannels& op, Site& site) {
  copy_unless_shared(from_channel(site.in(0), op.channels.begin), site.out(), site.output_shape(), site);
}

void lower(const Fill& op, Site& site) {
  FillRows kernel;
  kernel.y = site.out();
  kernel.value = op.value;
  site.sweep(kernel, op.shape, {});
}

void lower(const Dropout& op, Site& site) {
  const Shape& shape = site.output_shape();
  Drop kernel;
  kernel.x = site.in(0);
  kernel.y = site.out();
  kernel.seed = reinterpret_cast<const int32_t*>(site.in(1).data);
  kernel.keep = op.keep;
  kernel.ramp_steps = op.ramp_steps;
  kernel.layer = op.layer;
  kernel.rows_per_draw = op.whole_examples ? to_int(shape.rows() / shape[0]) : 0;
  site.may_overwrite(0, site.node().inputs[0]);
  site.sweep(kernel, shape, {kernel.x, kernel.y});
}

void lower(const LocalResponseNorm& op, Site& site) { launch_response_norm(op, site.in(0), {}, site); }

void lower(const LocalResponseNormGradient& op, Site& site) {
  launch_response_norm(op.norm, site.in(1), site.in(0), site);
}

void lower(const SumRows& /*op*/, Site& site) {
  SumMoments kernel;
  kernel.x = site.in(0);
  FinishSums total = site.sum(kernel, site.input_shape(0), {kernel.x}, 2);
  total.first = site.out_floats(0);
  site.finish(total);
}

}  // namespace cnnbench::engines::cuda
