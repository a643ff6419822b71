#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

// Calls visit(input element, output element, share) for each term of each mean.
template <typename Visit>
void for_each_share(const Window& window, const Shape& y, const Visit& visit) {
  const int64_t channels = y.channels();
  for (int64_t i = 0, elements = y.elements(); i < elements; ++i) {
    double cells = 0;
    for_each_tap(window, i / channels, [&](int64_t /*tap*/, int64_t /*source*/) { ++cells; });
    for_each_tap(window, i / channels, [&](int64_t /*tap*/, int64_t source) {
      visit(source * channels + i % channels, i, 1 / cells);
    });
  }
}

}  // namespace

void run(const AveragePool& op, const Call& call) {
  std::vector<double> sums(call.output_shapes[0].elements());
  for_each_share(op.window, call.output_shapes[0],
                 [&](int64_t x, int64_t y, double share) { sums[y] += share * call.in(0)[x]; });
  std::ranges::copy(sums, call.out(0));
}

void run(const AveragePoolGradient& op, const Call& call) {
  std::vector<double> sums(call.output_shapes[0].elements());
  for_each_share(op.window, call.shape(0),
                 [&](int64_t x, int64_t y, double share) { sums[x] += share * call.in(0)[y]; });
  std::ranges::copy(sums, call.out(0));
}

void run(const MaxPool& op, const Call& call) {
  const Shape& y = call.output_shapes[0];
  const int64_t channels = y.channels();
  for (int64_t i = 0, elements = y.elements(); i < elements; ++i) {
    bool first = true;
    for_each_tap(op.window, i / channels, [&](int64_t tap, int64_t source) {
      const float x = call.in(0)[source * channels + i % channels];
      if (first || x > call.out(0)[i] || std::isnan(x)) {
        call.out(0)[i] = x;
        call.out<uint8_t>(1)[i] = static_cast<uint8_t>(tap);
      }
      first = false;
    });
  }
}

void run(const MaxPoolGradient& op, const Call& call) {
  const int64_t channels = call.shape(0).channels();
  std::vector<double> sums(call.output_shapes[0].elements());
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    for_each_tap(op.window, i / channels, [&](int64_t tap, int64_t source) {
      if (tap == call.in<uint8_t>(1)[i]) {
        sums[source * channels + i % channels] += call.in(0)[i];
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

void run(const SpatialMean& /*op*/, const Call& call) {
  const Shape& x = call.shape(0);
  const int64_t pixels = x[1] * x[2];
  std::vector<double> means(x[0] * x[3]);
  for (int64_t i = 0, elements = x.elements(); i < elements; ++i) {
    means[i / (pixels * x[3]) * x[3] + i % x[3]] += call.in(0)[i] / static_cast<double>(pixels);
  }
  std::ranges::copy(means, call.out(0));
}

void run(const SpatialMeanGradient& op, const Call& call) {
  const Shape& x = op.images;
  const int64_t pixels = x[1] * x[2];
  for (int64_t i = 0, elements = x.elements(); i < elements; ++i) {
    call.out(0)[i] = call.in(0)[i / (pixels * x[3]) * x[3] + i % x[3]] / static_cast<float>(pixels);
  }
}

}  // namespace cnnbench::reference
