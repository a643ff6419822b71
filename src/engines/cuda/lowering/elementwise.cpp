#include "engines/cuda/lowering/epilogue.h"
#include "engines/cuda/lowering/ops.h"

namespace cnnbench::cuda {
namespace {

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

}  // namespace cnnbench::cuda
