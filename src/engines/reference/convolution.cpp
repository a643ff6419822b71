#include <algorithm>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {

void run(const Conv& op, const Call& call) {
  const int64_t ins = op.geometry.in_channels;
  const int64_t outs = op.geometry.out_channels;
  call.pool->run(op.geometry.output_shape().rows(), [&](int64_t pixel, int /*thread*/) {
    std::vector<double> sums(outs);
    for_each_tap(op.geometry.window, pixel, [&](int64_t tap, int64_t source) {
      for (int64_t i = 0; i < ins; ++i) {
        const double x = call.in(0)[source * ins + i];
        const float* weights = call.in(1) + (tap * ins + i) * outs;
        for (int64_t o = 0; o < outs; ++o) {
          sums[o] += x * weights[o];
        }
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
        for (int64_t i = 0; i < ins; ++i) {
          const float* weights = call.in(1) + (tap * ins + i) * outs;
          double sum = 0;
          for (int64_t o = 0; o < outs; ++o) {
            sum += double{dy[o]} * weights[o];
          }
          sums[source * ins + i] += sum;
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
      for (int64_t i = 0; i < ins; ++i) {
        const double x = call.in(0)[source * ins + i];
        for (int64_t o = 0; o < outs; ++o) {
          sums[(tap * ins + i) * outs + o] += x * dy[o];
        }
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

}  // namespace cnnbench::reference
