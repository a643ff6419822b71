#include <algorithm>
#include <span>
#include <vector>

#include "engines/reference/ops.h"
#include "engines/reference/sums.h"

namespace cnnbench::reference {

void run(const Conv& op, const Call& call) {
  const int64_t ins = op.geometry.in_channels;
  const int64_t outs = op.geometry.out_channels;
  call.pool->run(op.geometry.output_shape().rows(), [&](int64_t pixel, int /*thread*/) {
    std::vector<double> sums(outs);
    for_each_tap(op.geometry.window, pixel, [&](int64_t tap, int64_t source) {
      const float* x = call.in(0) + source * ins;
      const float* weights = call.in(1) + tap * ins * outs;
      for (int64_t i = 0; i < ins; ++i) {
        add_multiple(sums, x[i], weights + i * outs);
      }
    });
    std::ranges::copy(sums, call.out(0) + pixel * outs);
  });
}

void run(const ConvInputGradient& op, const Call& call) {
  const int64_t ins = op.geometry.in_channels;
  const int64_t outs = op.geometry.out_channels;
  const int64_t pixels = op.geometry.output_shape().rows() / op.geometry.batch;
  const int64_t image_size = op.geometry.input_shape().elements() / op.geometry.batch;
  call.pool->run(op.geometry.batch, [&](int64_t image, int /*thread*/) {
    std::vector<double> sums(image_size);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const float* dy = call.in(0) + (image * pixels + pixel) * outs;
      for_each_tap(op.geometry.window, pixel, [&](int64_t tap, int64_t source) {
        const float* weights = call.in(1) + tap * ins * outs;
        for (int64_t i = 0; i < ins; ++i) {
          sums[source * ins + i] += dot(dy, weights + i * outs, outs);
        }
      });
    }
    std::ranges::copy(sums, call.out(0) + image * image_size);
  });
}

void run(const ConvKernelGradient& op, const Call& call) {
  const int64_t ins = op.geometry.in_channels;
  const int64_t outs = op.geometry.out_channels;
  const int64_t pixels = op.geometry.output_shape().rows();
  std::vector<double> sums(op.geometry.kernel_shape().elements());
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const float* dy = call.in(1) + pixel * outs;
    for_each_tap(op.geometry.window, pixel, [&](int64_t tap, int64_t source) {
      const float* x = call.in(0) + source * ins;
      for (int64_t i = 0; i < ins; ++i) {
        add_multiple(std::span(sums).subspan((tap * ins + i) * outs, outs), x[i], dy);
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

}  // namespace cnnbench::reference
