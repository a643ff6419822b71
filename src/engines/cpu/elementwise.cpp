#include <algorithm>

#include "engines/cpu/channel_sums.h"
#include "engines/cpu/kernels.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

// An op that is nothing but an epilogue on its first input. `epilogue_of` makes that from the operands.
template <typename EpilogueOf>
Kernel epilogue_kernel(const Context& context, std::initializer_list<size_t> overwritable,
                       EpilogueOf epilogue_of) {
  return {
      .run =
          [epilogue_of, extent = extent_of(context.input_shape(0)), &pool = context.pool](const Operands& o) {
            run_epilogue(pool, o.inputs[0], epilogue_of(o), extent, o.outputs[0]);
          },
      .overwrites = elementwise_overwrites(context.node, overwritable)};
}

}  // namespace

Kernel make_kernel(const Add& /*op*/, const Context& context) {
  return epilogue_kernel(context, {0, 1}, [](const Operands& o) {
    return EpilogueData{.addend = o.inputs[1], .relu = o.epilogue.relu};
  });
}

Kernel make_kernel(const BiasAdd& /*op*/, const Context& context) {
  return epilogue_kernel(context, {0}, [](const Operands& o) {
    return EpilogueData{.shift = o.in(1), .relu = o.epilogue.relu};
  });
}

Kernel make_kernel(const Relu& op, const Context& context) {
  return epilogue_kernel(context, {0}, [op](const Operands& /*o*/) { return EpilogueData{.relu = op}; });
}

Kernel make_kernel(const ReluGradient& op, const Context& context) {
  return {.run =
              [op, extent = extent_of(context.input_shape(0)), &pool = context.pool](const Operands& o) {
                for_each_band(pool, extent, [&](int64_t first, simd::Extent band) {
                  simd::mask_by_relu(op.relu, o.inputs[0].from(first), o.inputs[1].from(first), band,
                                     o.outputs[0].from(first));
                });
              },
          .overwrites = elementwise_overwrites(context.node, {0, 1})};
}

Kernel make_kernel(const Copy& /*op*/, const Context& context) {
  return {.run = [extent = extent_of(context.input_shape(0)), &pool = context.pool](const Operands& o) {
    run_copy(pool, o.inputs[0], extent, o.outputs[0]);
  }};
}

Kernel make_kernel(const TakeExamples& /*op*/, const Context& context) {
  return {.run = [extent = extent_of(context.output_shape(0)), &pool = context.pool](const Operands& o) {
    run_copy(pool, o.inputs[0].from(*o.part * extent.rows), extent, o.outputs[0]);
  }};
}

Kernel make_kernel(const PutExamples& /*op*/, const Context& context) {
  return {.run = [extent = extent_of(context.input_shape(0)), &pool = context.pool](const Operands& o) {
    run_copy(pool, o.inputs[0], extent, o.outputs[0].from(*o.part * extent.rows));
  }};
}

Kernel make_kernel(const Dropout& op, const Context& context) {
  const Shape& x = context.input_shape(0);
  const int64_t shared = op.elements_per_draw(x);
  return {.run =
              [op, shared, draws = x.elements() / shared, &pool = context.pool](const Operands& o) {
                const Dropout::Mask mask = op.mask(o.in<int32_t>(1));
                pool.run_ranges(draws, rows_per_task(shared), [&](Range part) {
                  for (int64_t draw = part.begin; draw < part.end; ++draw) {
                    const float* first = o.in(0) + draw * shared;
                    std::transform(first, first + shared, o.out(0) + draw * shared,
                                   [factor = mask.factor(draw)](float value) { return value * factor; });
                  }
                });
              },
          .overwrites = elementwise_overwrites(context.node, {0})};
}

Kernel make_kernel(const Fill& op, const Context& /*context*/) {
  return {.run = [op](const Operands& o) { std::fill_n(o.out(0), op.shape.elements(), op.value); }};
}

Kernel make_kernel(const SumRows& /*op*/, const Context& context) {
  const ChannelSums sums(extent_of(context.input_shape(0)), context.pool);
  return {.run =
              [sums](const Operands& o) {
                // The pass is limited by memory, so the squares that come with the sums cost nothing.
                sums.for_each_share([&](const ChannelSums::Share& share) {
                  sums.add_moments(share, o.inputs[0], o.scratch);
                });
                sums.conclude(o.scratch, [&](int64_t c, double total, double /*squares*/) {
                  o.out(0)[c] = static_cast<float>(total);
                });
              },
          .scratch_bytes = sums.scratch_bytes()};
}

}  // namespace cnnbench::cpu
