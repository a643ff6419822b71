#include <algorithm>
#include <span>
#include <vector>

#include "engines/cuda/lowering/ops.h"

namespace cnnbench::engines::cuda {
namespace {

template <typename Kernel>
Kernel table_lookup(const Shape& shape, Rows table, Rows gathered, const Site& site) {
  Kernel kernel;
  kernel.rows = shape[0];
  kernel.width = shape.elements() / shape[0];
  kernel.count = site.input_shape(1).elements();
  kernel.indices = reinterpret_cast<const int32_t*>(site.in(1).data);
  kernel.table = table;
  kernel.gathered = gathered;
  return kernel;
}

int64_t threads_to_fill(const Site& site) {
  return int64_t{site.target().device.processors} * KernelDefaults::kBlocksPerProcessor * kBlockThreads;
}

template <typename Element>
const Element* on_device(const std::vector<Element>& values, Site& site) {
  return values.empty() ? nullptr
                        : reinterpret_cast<const Element*>(site.constant(std::as_bytes(std::span(values))));
}

}  // namespace

void lower(const Mapping& work, Site& site) {
  const std::vector<Value>& inputs = site.node().inputs;
  MapElements kernel;
  kernel.work = work;
  kernel.a = site.rows(inputs.front());
  kernel.b = site.rows(inputs.back());
  kernel.y = site.out();
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (work.reads_in_order(input)) {
      site.may_overwrite(0, inputs[input]);
    }
  }
  site.launch(kernel, work.outputs);
}

void lower(const Contraction& work, Site& site) {
  constexpr int64_t kLeastTermsPerPart = 32;
  ContractElements kernel;
  kernel.work = work;
  kernel.parts =
      std::min(divide_up(threads_to_fill(site), work.outputs), divide_up(work.terms, kLeastTermsPerPart));
  kernel.a = site.rows(site.node().inputs.front());
  kernel.b = site.rows(site.node().inputs.back());
  kernel.sums = kernel.parts == 1 ? site.out_floats(0) : site.scratch_floats(kernel.parts * work.outputs);
  site.launch(kernel, kernel.parts * work.outputs);
  if (kernel.parts > 1 && work.maximum) {
    ContractElements total;
    total.work = {.outputs = work.outputs, .terms = kernel.parts, .maximum = true};
    total.work.a.kept.append(work.outputs, 1);
    total.work.a.summed.append(kernel.parts, work.outputs);
    total.a = {.data = reinterpret_cast<std::byte*>(kernel.sums)};
    total.sums = site.out_floats(0);
    site.launch(total, work.outputs);
  } else if (kernel.parts > 1) {
    FinishSums total;
    total.partial_sums = kernel.sums;
    total.parts = to_int(kernel.parts);
    total.channels = to_int(work.outputs);
    total.first = site.out_floats(0);
    site.finish(total);
  }
}

void lower(const Resample& op, Site& site) {
  ResampleAxis kernel;
  kernel.elements = site.output_shape().elements();
  kernel.inner = op.inner_elements(site.input_shape(0));
  kernel.inputs = op.taps->inputs;
  kernel.outputs = op.taps->outputs();
  kernel.starts = on_device(op.taps->starts, site);
  kernel.sources = on_device(op.taps->sources, site);
  kernel.weights = on_device(op.taps->weights, site);
  kernel.x = site.in(0);
  kernel.y = site.out();
  site.launch(kernel, kernel.elements);
}

void lower(const Constant& op, Site& site) {
  const Rows values{.data = site.constant(std::as_bytes(std::span(*op.values))), .pitch = site.out().pitch};
  site.add(site.copying(values, site.out(), op.shape));
}

void lower(const Gather& /*op*/, Site& site) {
  site.launch(table_lookup<GatherRows>(site.input_shape(0), site.in(0), site.out(), site),
              site.output_shape().elements());
}

void lower(const GatherGradient& op, Site& site) {
  auto kernel = table_lookup<ScatterRows>(op.table, site.out(), site.in(0), site);
  kernel.owners = std::min(kernel.rows, divide_up(threads_to_fill(site), kernel.width));
  site.launch(kernel, kernel.owners * kernel.width);
}

}  // namespace cnnbench::engines::cuda
