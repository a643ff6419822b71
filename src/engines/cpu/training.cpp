#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "engines/cpu/kernels.h"
#include "engines/cpu/simd/channels.h"
#include "engines/cpu/simd/weights.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::engines::cpu {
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

// weight * the sum of (factor * x)^2 over all inputs
Kernel sum_of_squares(double weight, float factor, const Context& context) {
  struct Piece {
    size_t input;
    Range elements;
  };
  std::vector<Piece> pieces;
  for (size_t input = 0; input < context.node.inputs.size(); ++input) {
    const int64_t elements = context.input_shape(input).elements();
    for (int64_t first = 0; first < elements; first += kFloatsPerTask) {
      pieces.push_back({.input = input, .elements = {first, std::min(first + kFloatsPerTask, elements)}});
    }
  }
  return {.run =
              [weight, factor, pieces, &pool = context.pool](const Operands& o) {
                float* sums = o.scratch_as();
                pool.run(std::ssize(pieces), [&](int64_t task, int /*thread*/) {
                  const Piece& piece = pieces[task];
                  sums[task] = simd::sum_squares(o.in(piece.input) + piece.elements.begin,
                                                 piece.elements.size(), factor);
                });
                *o.out(0) = static_cast<float>(weight * std::accumulate(sums, sums + pieces.size(), 0.0));
              },
          .scratch_bytes = float_bytes(std::ssize(pieces))};
}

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

Kernel make_kernel(const L2Penalty& op, const Context& context) {
  return sum_of_squares(op.weight_decay / 2.0, 1, context);
}

// Zero times a number is NaN just if that number is not finite.
Kernel make_kernel(const CheckFinite& /*op*/, const Context& context) {
  return sum_of_squares(1, 0, context);
}

Kernel make_kernel(const Update& op, const Context& context) {
  return {.run = [op, elements = context.input_shape(0).elements(), &pool = context.pool](const Operands& o) {
    constexpr size_t kFirstSlot = 4;
    const simd::UpdateStep step{.optimizer = op.optimizer, .rate = *o.in(2), .unscale = 1 / *o.in(3)};
    pool.run_ranges(elements, kFloatsPerTask, [&](Range part) {
      simd::Slots slots{};
      for (size_t input = kFirstSlot; input < o.inputs.size(); ++input) {
        slots.at(input - kFirstSlot) = o.variable(input) + part.begin;
      }
      simd::update_weights(step, o.in(1) + part.begin, part.size(), o.variable(0) + part.begin, slots);
    });
  }};
}

Kernel make_kernel(const AdamRate& op, const Context& /*context*/) {
  return {
      .run = [op](const Operands& o) { *o.out(0) = op.advance(*o.in(0), *o.variable(1), *o.variable(2)); }};
}

Kernel make_kernel(const Accumulate& /*op*/, const Context& context) {
  return {.run = [elements = context.input_shape(0).elements(), &pool = context.pool](const Operands& o) {
    pool.run_ranges(elements, kFloatsPerTask, [&](Range part) {
      if (*o.in(2) != 0) {
        simd::add_into(o.variable(0) + part.begin, o.in(1) + part.begin, part.size());
      } else {
        std::copy_n(o.in(1) + part.begin, part.size(), o.variable(0) + part.begin);
      }
    });
  }};
}

}  // namespace cnnbench::engines::cpu
