#include "engines/cpu/simd/pooling.h"

#include <algorithm>

#include "engines/cpu/kernels.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

// Calls body(image, row) for each row of NHWC images.
template <typename Body>
void for_each_image_row(ThreadPool& pool, const Shape& images, const Body& body) {
  pool.run_ranges(images[0] * images[1], rows_per_task(images[2] * images[3]), [&](Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      body(line / images[1], line % images[1]);
    }
  });
}

int64_t image_floats(const Shape& images) { return images[1] * images[2] * images[3]; }

}  // namespace

Kernel make_kernel(const MaxPool& op, const Context& context) {
  return {.run = [op, x = context.input_shape(0), y = context.output_shape(0),
                  &pool = context.pool](const Operands& o) {
    for_each_image_row(pool, y, [&](int64_t image, int64_t row) {
      const int64_t output = image * image_floats(y);
      simd::max_pool_row(op.window, x[3], row, o.in(0) + image * image_floats(x), o.out(0) + output,
                         o.out<uint8_t>(1) + output);
    });
  }};
}

Kernel make_kernel(const MaxPoolGradient& op, const Context& context) {
  return {.run = [op, y = context.input_shape(0), x = context.output_shape(0),
                  &pool = context.pool](const Operands& o) {
    for_each_image_row(pool, x, [&](int64_t image, int64_t row) {
      const int64_t output = image * image_floats(y);
      simd::max_pool_gradient_row(op.window, x[3], row, o.in(0) + output, o.in<uint8_t>(1) + output,
                                  o.out(0) + image * image_floats(x));
    });
  }};
}

Kernel make_kernel(const SpatialMean& /*op*/, const Context& context) {
  return {.run = [x = context.input_shape(0), &pool = context.pool](const Operands& o) {
    const int64_t pixels = x[1] * x[2];
    const int64_t channels = x[3];
    pool.run(x[0], [&](int64_t image, int /*thread*/) {
      float* mean = o.out(0) + image * channels;
      std::fill_n(mean, channels, 0);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        simd::apply_epilogue(o.in(0) + (image * pixels + pixel) * channels, {.addend = mean}, {1, channels},
                             mean);
      }
      std::for_each_n(mean, channels, [&](float& sum) { sum /= static_cast<float>(pixels); });
    });
  }};
}

Kernel make_kernel(const SpatialMeanGradient& op, const Context& context) {
  return {.run = [x = op.images, &pool = context.pool](const Operands& o) {
    const int64_t channels = x[3];
    const float share = 1 / static_cast<float>(x[1] * x[2]);
    for_each_image_row(pool, x, [&](int64_t image, int64_t row) {
      const float* dy = o.in(0) + image * channels;
      for (int64_t column = 0; column < x[2]; ++column) {
        std::transform(dy, dy + channels, o.out(0) + ((image * x[1] + row) * x[2] + column) * channels,
                       [&](float gradient) { return gradient * share; });
      }
    });
  }};
}

}  // namespace cnnbench::cpu
