#include <algorithm>

#include "engines/cpu/kernels.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

// An op that is nothing but an epilogue on its first input. `epilogue_of` makes that from the operands.
template <typename EpilogueOf>
Kernel epilogue_kernel(const Context& context, std::initializer_list<size_t> overwritable,
                       EpilogueOf epilogue_of) {
  return {.run = [epilogue_of, extent = extent_of(context.input_shape(0)), &pool = context.pool](
                     const Operands& o) { run_epilogue(pool, o.in(0), epilogue_of(o), extent, o.out(0)); },
          .overwrites = elementwise_overwrites(context.node, overwritable)};
}

}  // namespace

Kernel make_kernel(const Add& /*op*/, const Context& context) {
  return epilogue_kernel(context, {0, 1}, [](const Operands& o) {
    return EpilogueData{.addend = o.in(1), .relu = o.epilogue.relu};
  });
}

Kernel make_kernel(const BiasAdd& /*op*/, const Context& context) {
  return epilogue_kernel(context, {0}, [](const Operands& o) {
    return EpilogueData{.shift = o.in(1), .relu = o.epilogue.relu};
  });
}

Kernel make_kernel(const Relu& /*op*/, const Context& context) {
  return epilogue_kernel(context, {0}, [](const Operands& /*o*/) { return EpilogueData{.relu = true}; });
}

Kernel make_kernel(const ReluGradient& /*op*/, const Context& context) {
  return {.run =
              [elements = context.input_shape(0).elements(), &pool = context.pool](const Operands& o) {
                pool.run_ranges(elements, kFloatsPerTask, [&](Range part) {
                  simd::mask_by_positive(o.in(0) + part.begin, o.in(1) + part.begin, part.size(),
                                         o.out(0) + part.begin);
                });
              },
          .overwrites = elementwise_overwrites(context.node, {0, 1})};
}

Kernel make_kernel(const Fill& op, const Context& /*context*/) {
  return {.run = [op](const Operands& o) { std::fill_n(o.out(0), op.shape.elements(), op.value); }};
}

Kernel make_kernel(const SumRows& /*op*/, const Context& context) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  const ChannelSums sums(extent, context.pool);
  return {.run =
              [extent, sums](const Operands& o) {
                // The pass is limited by memory, so the squares that come with the sums cost nothing.
                float* zeros = o.scratch_as() + sums.scratch_floats();
                std::fill_n(zeros, extent.channels, 0);
                sums.run(
                    o.scratch_as(),
                    [&](int64_t first, simd::Extent band, float* totals, float* squares) {
                      simd::sum_moments(o.in(0) + first, zeros, band, totals, squares);
                    },
                    [&](int64_t c, double total, double /*squares*/) {
                      o.out(0)[c] = static_cast<float>(total);
                    });
              },
          .scratch_bytes = float_bytes(sums.scratch_floats() + extent.channels)};
}

}  // namespace cnnbench::cpu
