#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "engines/cpu/kernels.h"

namespace cnnbench::cpu {
namespace {

// One example's logits, less their largest, so that exp() cannot overflow.
struct ShiftedLogits {
  ShiftedLogits(const Operands& o, int64_t example, int64_t classes)
      : logits(o.in(0) + example * classes, classes),
        largest(std::ranges::max(logits)),
        label(o.in<int32_t>(1)[example]) {}

  float operator[](size_t index) const { return logits[index] - largest; }

  std::span<const float> logits;
  float largest;
  int32_t label;
};

}  // namespace

Kernel make_kernel(const SoftmaxCrossEntropy& /*op*/, const Context& context) {
  const int64_t examples = context.input_shape(0)[0];
  return {.run =
              [examples, classes = context.input_shape(0)[1], &pool = context.pool](const Operands& o) {
                auto* losses = o.scratch_as<double>();
                pool.run(examples, [&](int64_t example, int /*thread*/) {
                  const ShiftedLogits shifted(o, example, classes);
                  double sum = 0;
                  for (int64_t c = 0; c < classes; ++c) {
                    sum += std::exp(shifted[c]);
                  }
                  losses[example] = std::log(sum) - shifted[shifted.label];
                });
                const double total = std::accumulate(losses, losses + examples, 0.0);
                *o.out(0) = static_cast<float>(total / static_cast<double>(examples));
              },
          .scratch_bytes = examples * int64_t{sizeof(double)}};
}

Kernel make_kernel(const SoftmaxCrossEntropyGradient& /*op*/, const Context& context) {
  return {.run = [examples = context.input_shape(0)[0], classes = context.input_shape(0)[1],
                  &pool = context.pool](const Operands& o) {
    const float weight = *o.in(2) / static_cast<float>(examples);
    pool.run(examples, [&](int64_t example, int /*thread*/) {
      const ShiftedLogits shifted(o, example, classes);
      const std::span<float> gradient(o.out(0) + example * classes, classes);
      double sum = 0;
      for (int64_t c = 0; c < classes; ++c) {
        sum += gradient[c] = std::exp(shifted[c]);
      }
      const auto factor = static_cast<float>(weight / sum);
      for (float& element : gradient) {
        element *= factor;
      }
      gradient[shifted.label] -= weight;
    });
  }};
}

}  // namespace cnnbench::cpu
