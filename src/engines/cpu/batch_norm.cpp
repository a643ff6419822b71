#include <utility>
#include <vector>

#include "engines/cpu/kernels.h"
#include "engines/cpu/norm_passes.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

// Runs the passes that no convolution takes over.
Kernel two_pass_kernel(const Context& context, std::vector<Overwrite> overwrites) {
  const NormPasses passes(context.graph, context.node, context.pool);
  return {
      .run =
          [passes, overlap = context.overlap, extent = extent_of(context.input_shape(0)),
           &pool = context.pool](const Operands& o) {
            if (!overlap.already_summed) {
              passes.begin(o);
              passes.sums().for_each_share([&](const ChannelSums::Share& share) { passes.sum(o, share); });
            }
            passes.conclude(o);
            if (!overlap.written_later) {
              pool.run_ranges(extent.rows, rows_per_task(extent.rows, extent.channels, pool),
                              [&](Range rows) { passes.write(o, {rows, {0, extent.channels}}); });
            }
          },
      .scratch_bytes = passes.scratch_bytes(),
      .overwrites = std::move(overwrites)};
}

}  // namespace

Kernel make_kernel(const BatchNorm& /*op*/, const Context& context) {
  return two_pass_kernel(context, elementwise_overwrites(context.node, {0}));
}

Kernel make_kernel(const BatchNormGradient& op, const Context& context) {
  const Node& node = context.node;
  // The masked dy is written in the first pass, so it may replace only what the second does not read.
  std::vector<Overwrite> overwrites = elementwise_overwrites(node, {1});
  overwrites.push_back({.output = node.outputs[op.mask == BatchNormGradient::ReluMask::kGiven ? 3 : 0],
                        .input = node.inputs[0]});
  return two_pass_kernel(context, std::move(overwrites));
}

Kernel make_kernel(const Normalize& op, const Context& context) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  const int64_t vector_floats = round_up(extent.channels, kTensorAlignment / 4);
  return {.run =
              [op, extent, vector_floats, &pool = context.pool](const Operands& o) {
                float* scale = o.scratch_as();
                float* shift = scale + vector_floats;
                Statistics::of(o, 1).compute_factors(op.epsilon, extent.channels, scale, shift);
                run_epilogue(
                    pool, o.inputs[0],
                    {.scale = scale, .shift = shift, .addend = o.epilogue.addend, .relu = o.epilogue.relu},
                    extent, o.outputs[0]);
              },
          .scratch_bytes = float_bytes(2 * vector_floats),
          .overwrites = elementwise_overwrites(context.node, {0})};
}

Kernel make_kernel(const NormalizeFactors& op, const Context& context) {
  return {.run = [op, channels = context.input_shape(0).channels()](const Operands& o) {
    Statistics::of(o, 0).compute_factors(op.epsilon, channels, o.out(0), o.out(1));
  }};
}

Kernel make_kernel(const UpdateMovingStatistics& op, const Context& context) {
  return {.run = [weight = 1 - op.decay, factor = static_cast<float>(op.variance_factor()),
                  channels = context.input_shape(0).channels()](const Operands& o) {
    for (int64_t c = 0; c < channels; ++c) {
      o.variable(0)[c] += weight * (o.in(2)[c] - o.variable(0)[c]);
      o.variable(1)[c] += weight * (o.in(3)[c] * factor - o.variable(1)[c]);
    }
  }};
}

}  // namespace cnnbench::cpu
