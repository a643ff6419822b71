#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

// The elements of a tensor that are in the window of element `index`, which is also those in whose windows it
// is.
Range neighbours(const LocalResponseNorm& norm, int64_t channels, int64_t index) {
  const int64_t row = index - index % channels;
  return {.begin = std::max(row, index - norm.radius),
          .end = std::min(row + channels, index + norm.radius + 1)};
}

double divisor_base(const LocalResponseNorm& norm, const float* x, Range window) {
  double squares = 0;
  for (int64_t i = window.begin; i < window.end; ++i) {
    squares += double{x[i]} * x[i];
  }
  return 1 + norm.alpha * squares;
}

}  // namespace

void run(const Concat& /*op*/, const Call& call) {
  float* y = call.out(0);
  for (int64_t row = 0, rows = call.shape(0).rows(); row < rows; ++row) {
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      const int64_t channels = call.shape(input).channels();
      y = std::copy_n(call.in(input) + row * channels, channels, y);
    }
  }
}

void run(const SliceChannels& op, const Call& call) {
  float* y = call.out(0);
  for (int64_t row = 0, rows = call.shape(0).rows(); row < rows; ++row) {
    y = std::copy_n(call.in(0) + row * call.shape(0).channels() + op.channels.begin, op.channels.size(), y);
  }
}

void run(const LocalResponseNorm& op, const Call& call) {
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    const double base = divisor_base(op, call.in(0), neighbours(op, call.shape(0).channels(), i));
    call.out(0)[i] = static_cast<float>(call.in(0)[i] * std::pow(base, -0.75));
  }
}

void run(const LocalResponseNormGradient& op, const Call& call) {
  const float* x = call.in(1);
  std::vector<double> dx(call.shape(0).elements());
  for (int64_t i = 0; i < std::ssize(dx); ++i) {
    const Range window = neighbours(op.norm, call.shape(0).channels(), i);
    const double base = divisor_base(op.norm, x, window);
    const double dy = call.in(0)[i];
    dx[i] += dy * std::pow(base, -0.75);
    for (int64_t j = window.begin; j < window.end; ++j) {
      dx[j] += dy * x[i] * -0.75 * std::pow(base, -1.75) * op.norm.alpha * 2 * x[j];
    }
  }
  std::ranges::copy(dx, call.out(0));
}

}  // namespace cnnbench::reference
