#include <algorithm>
#include <span>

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
  if (kernel.parts > 1) {
    FinishSums total;
    total.partial_sums = kernel.sums;
    total.parts = to_int(kernel.parts);
    total.channels = to_int(work.outputs);
    total.first = site.out_floats(0);
    site.finish(total);
  }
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
