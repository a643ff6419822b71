#include "engines/cpu/products/pointwise_pixels.h"

#include <cstring>

namespace cnnbench::cpu {
namespace {

// The pixels that a strided window steps over have no gradient but the addend.
void fill_skipped_pixels(const ConvGeometry& geometry, const Operands& operands, ThreadPool& pool) {
  const Window& window = geometry.window;
  const Rows addend = operands.epilogue.addend;
  const Rows dx = operands.outputs[0];
  const int64_t pixel_bytes = dx.from(1).data - dx.data;
  if (addend.data == dx.data) {
    return;
  }
  pool.run(geometry.batch * window.rows.input, [&](int64_t line, int /*thread*/) {
    const bool row_is_hit = line % window.rows.input % window.rows.stride == 0;
    for (int64_t column = 0; column < window.columns.input; ++column) {
      const int64_t pixel = line * window.columns.input + column;
      if (row_is_hit && column % window.columns.stride == 0) {
        continue;
      }
      if (addend) {
        std::memcpy(dx.from(pixel).data, addend.from(pixel).data, pixel_bytes);
      } else {
        std::memset(dx.from(pixel).data, 0, pixel_bytes);
      }
    }
  });
}

}  // namespace

Kernel filling_skipped_pixels(Kernel kernel, const ConvGeometry& geometry, ThreadPool& pool) {
  if (geometry.input_shape().rows() != geometry.output_shape().rows()) {
    kernel.run = [multiply = kernel.run, geometry, &pool](const Operands& operands) {
      fill_skipped_pixels(geometry, operands, pool);
      multiply(operands);
    };
  }
  return kernel;
}

}  // namespace cnnbench::cpu
