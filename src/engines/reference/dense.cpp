#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

// Where element `index` of NHWC images goes when they are flattened.
int64_t flat_index(const Shape& images, DataFormat format, int64_t index) {
  if (format == DataFormat::kNhwc) {
    return index;
  }
  const int64_t pixels = images[1] * images[2];
  const int64_t channel = index % images[3];
  const int64_t pixel = index / images[3] % pixels;
  const int64_t image = index / images[3] / pixels;
  return (image * images[3] + channel) * pixels + pixel;
}

}  // namespace

void run(const MatMul& op, const Call& call) {
  const auto [rows, depth, columns] = op.sizes(call.input_types);
  call.pool->run(rows, [&](int64_t row, int /*thread*/) {
    for (int64_t column = 0; column < columns; ++column) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double a = call.in(0)[op.transpose_a ? k * rows + row : row * depth + k];
        sum += a * call.in(1)[op.transpose_b ? column * depth + k : k * columns + column];
      }
      call.out(0)[row * columns + column] = static_cast<float>(sum);
    }
  });
}

void run(const Flatten& op, const Call& call) {
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    call.out(0)[flat_index(call.shape(0), op.format, i)] = call.in(0)[i];
  }
}

void run(const Unflatten& op, const Call& call) {
  for (int64_t i = 0, elements = op.images.elements(); i < elements; ++i) {
    call.out(0)[i] = call.in(0)[flat_index(op.images, op.format, i)];
  }
}

}  // namespace cnnbench::reference
