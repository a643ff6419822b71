#include <algorithm>
#include <vector>

#include "engines/reference/ops.h"
#include "engines/reference/sums.h"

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
    std::vector<float> a(depth);
    for (int64_t k = 0; k < depth; ++k) {
      a[k] = call.in(0)[op.transpose_a ? k * rows + row : row * depth + k];
    }
    std::vector<double> sums(columns);
    if (op.transpose_b) {
      for (int64_t column = 0; column < columns; ++column) {
        sums[column] = dot(a.data(), call.in(1) + column * depth, depth);
      }
    } else {
      for (int64_t k = 0; k < depth; ++k) {
        add_multiple(sums, a[k], call.in(1) + k * columns);
      }
    }
    std::ranges::copy(sums, call.out(0) + row * columns);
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
