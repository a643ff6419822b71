#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/sanitizers.h"
#include "engines/reference/ops.h"

namespace cnnbench::engines::reference {
namespace {

// The innermost loops, which sanitizers would slow down too much. Their callers check both ends.
namespace unchecked {

CNNBENCH_UNSANITIZED inline void add_multiple(double* sums, double factor, const float* values,
                                              int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += factor * values[i];
  }
}

CNNBENCH_UNSANITIZED inline double dot(const float* a, const float* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += double{a[i]} * b[i];
  }
  return sum;
}

}  // namespace unchecked

void add_multiple(std::span<double> sums, double factor, const float* values) {
  check_ends(values, std::ssize(sums));
  unchecked::add_multiple(sums.data(), factor, values, std::ssize(sums));
}

double dot(const float* a, const float* b, int64_t count) {
  check_ends(a, count);
  check_ends(b, count);
  return unchecked::dot(a, b, count);
}

// The elements that meet in one product.
struct Term {
  int64_t x;
  int64_t kernel;
  int64_t y;
};
using Role = int64_t Term::*;

// Each of the three ops multiplies two of the tensors, and sums into the third.
void sum_products(const GeneralGeometry& geometry, const Call& call, Role first, Role second, Role result) {
  const int64_t outs = geometry.out_channels;
  const int64_t group_ins = geometry.in_channels / geometry.groups;
  const int64_t group_outs = outs / geometry.groups;
  std::vector<double> sums(call.output_shapes[0].elements());
  for (int64_t pixel = 0, pixels = geometry.output_shape().rows(); pixel < pixels; ++pixel) {
    for_each_tap(geometry.window, pixel, [&](int64_t tap, int64_t source) {
      for (int64_t i = 0; i < group_ins; ++i) {
        for (int64_t o = 0; o < outs; ++o) {
          const Term term{.x = source * geometry.in_channels + o / group_outs * group_ins + i,
                          .kernel = (tap * group_ins + i) * outs + o,
                          .y = pixel * outs + o};
          sums[term.*result] += double{call.in(0)[term.*first]} * call.in(1)[term.*second];
        }
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

void sum_products(const DepthwiseGeometry& geometry, const Call& call, Role first, Role second, Role result) {
  const auto& [batch, channels, window] = geometry;
  sum_products({batch, channels, channels, channels, window}, call, first, second, result);
}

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

void run(const ConvWeightGradient& op, const Call& call) {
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

void run(const DepthwiseConv& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::kernel, &Term::y);
}

void run(const DepthwiseInputGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::y, &Term::kernel, &Term::x);
}

void run(const DepthwiseWeightGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::y, &Term::kernel);
}

void run(const GeneralConv& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::kernel, &Term::y);
}

void run(const GeneralInputGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::y, &Term::kernel, &Term::x);
}

void run(const GeneralWeightGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::y, &Term::kernel);
}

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

}  // namespace cnnbench::engines::reference
