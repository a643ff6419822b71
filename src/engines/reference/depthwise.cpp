#include <algorithm>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

// The elements that meet in one product.
struct Term {
  int64_t x;
  int64_t kernel;
  int64_t y;
};
using Role = int64_t Term::*;

// Each of the three ops multiplies two of the tensors, and sums into the third.
void sum_products(const DepthwiseGeometry& geometry, const Call& call, Role first, Role second, Role result) {
  const int64_t channels = geometry.channels;
  std::vector<double> sums(call.output_shapes[0].elements());
  for (int64_t pixel = 0, pixels = geometry.output_shape().rows(); pixel < pixels; ++pixel) {
    for_each_tap(geometry.window, pixel, [&](int64_t tap, int64_t source) {
      for (int64_t c = 0; c < channels; ++c) {
        const Term term{.x = source * channels + c, .kernel = tap * channels + c, .y = pixel * channels + c};
        sums[term.*result] += double{call.in(0)[term.*first]} * call.in(1)[term.*second];
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

}  // namespace

void run(const DepthwiseConv& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::kernel, &Term::y);
}

void run(const DepthwiseInputGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::y, &Term::kernel, &Term::x);
}

void run(const DepthwiseKernelGradient& op, const Call& call) {
  sum_products(op.geometry, call, &Term::x, &Term::y, &Term::kernel);
}

}  // namespace cnnbench::reference
