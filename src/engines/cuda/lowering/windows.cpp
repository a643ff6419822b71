#include "engines/cuda/lowering/ops.h"

namespace cnnbench::engines::cuda {
namespace {

template <typename Kernel>
Kernel window_kernel(const Window& window, Site& site) {
  Kernel kernel;
  kernel.down = axis_of(window.rows);
  kernel.across = axis_of(window.columns);
  kernel.from = site.in(0);
  kernel.addend = site.addend();
  kernel.to = site.out();
  site.may_overwrite(0, site.node().epilogue.addend);
  return kernel;
}

template <typename Kernel>
void launch_window(const Kernel& kernel, Site& site) {
  site.sweep(kernel, site.output_shape(), {kernel.from, kernel.addend, kernel.to});
}

template <typename Kernel>
void launch_depthwise(const DepthwiseGeometry& geometry, Site& site) {
  auto kernel = window_kernel<Kernel>(geometry.window, site);
  kernel.weights = site.in_floats(1);
  launch_window(kernel, site);
}

Window whole_image(const Shape& images) {
  return make_window(images, images[1], images[2], 1, Padding::kValid);
}

}  // namespace

void lower(const AveragePool& op, Site& site) {
  launch_window(window_kernel<SlideWindow<Blend::kMean>>(op.window, site), site);
}

void lower(const AveragePoolGradient& op, Site& site) {
  launch_window(window_kernel<SlideWindowBack<Blend::kMean>>(op.window, site), site);
}

void lower(const SpatialMean& /*op*/, Site& site) {
  lower(AveragePool{whole_image(site.input_shape(0))}, site);
}

void lower(const SpatialMeanGradient& op, Site& site) {
  lower(AveragePoolGradient{whole_image(op.images)}, site);
}

void lower(const MaxPool& op, Site& site) {
  auto kernel = window_kernel<SlideWindow<Blend::kMaximum>>(op.window, site);
  kernel.winners = reinterpret_cast<uint8_t*>(site.out(1).data);
  launch_window(kernel, site);
}

void lower(const MaxPoolGradient& op, Site& site) {
  auto kernel = window_kernel<SlideWindowBack<Blend::kMaximum>>(op.window, site);
  kernel.winners = reinterpret_cast<uint8_t*>(site.in(1).data);
  launch_window(kernel, site);
}

void lower(const DepthwiseConv& op, Site& site) {
  launch_depthwise<SlideWindow<Blend::kWeighted>>(op.geometry, site);
}

void lower(const DepthwiseInputGradient& op, Site& site) {
  launch_depthwise<SlideWindowBack<Blend::kWeighted>>(op.geometry, site);
}

void lower(const DepthwiseWeightGradient& op, Site& site) {
  const Window& window = op.geometry.window;
  SumTapProducts kernel;
  kernel.down = axis_of(window.rows);
  kernel.across = axis_of(window.columns);
  kernel.x = site.in(0);
  kernel.dy = site.in(1);
  FinishSums total = site.sum(kernel, site.input_shape(1), {kernel.x, kernel.dy}, 1, to_int(window.cells()));
  total.first = site.out_floats(0);
  site.finish(total);
}

}  // namespace cnnbench::engines::cuda
