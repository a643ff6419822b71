#include <algorithm>
#include <numeric>
#include <vector>

#include "engines/cpu/kernels.h"
#include "engines/cpu/simd/channels.h"
#include "engines/cpu/simd/weights.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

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

}  // namespace cnnbench::cpu
