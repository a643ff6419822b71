#include <cmath>

#include "engines/cpu/kernels.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

using ReluMask = BatchNormGradient::ReluMask;

struct Statistics {
  const float* gamma;
  const float* beta;
  const float* mean;
  const float* variance;

  // The four inputs from `first` on.
  static Statistics of(const Operands& o, size_t first) {
    return {o.in(first), o.in(first + 1), o.in(first + 2), o.in(first + 3)};
  }
};

// The forward pass, its recomputation and the gradient's ReLU mask all come through here, and so agree to the
// last bit on which outputs are positive.
void compute_factors(const Statistics& statistics, float epsilon, int64_t channels, float* scale,
                     float* shift) {
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] = statistics.gamma[c] / std::sqrt(statistics.variance[c] + epsilon);
    shift[c] = static_cast<float>(statistics.beta[c] - double{statistics.mean[c]} * scale[c]);
  }
}

// Per-channel vectors in scratch memory.
int64_t vector_floats(simd::Extent extent) { return round_up(extent.channels, kTensorAlignment / 4); }

void normalize(const Statistics& statistics, float epsilon, simd::Extent extent, const Operands& o,
               ThreadPool& pool) {
  float* scale = o.scratch_as();
  float* shift = scale + vector_floats(extent);
  compute_factors(statistics, epsilon, extent.channels, scale, shift);
  run_epilogue(pool, o.inputs[0],
               {.scale = scale, .shift = shift, .addend = o.epilogue.addend, .relu = o.epilogue.relu}, extent,
               o.outputs[0]);
}

void measure_batch(const ChannelSums& sums, simd::Extent extent, const Operands& o) {
  const Rows x = o.inputs[0];
  float* pivot = o.scratch_as() + sums.scratch_floats();
  simd::copy_rows(x, {1, extent.channels}, Rows::of(pivot));  // it lies within a few deviations of the mean
  const auto rows = static_cast<double>(extent.rows);
  sums.run(
      o.scratch_as(),
      [&](int64_t first, simd::Extent band, float* totals, float* squares) {
        simd::sum_moments(x.from(first), pivot, band, totals, squares);
      },
      [&](int64_t c, double total, double squares) {
        const double offset = total / rows;
        const double variance = squares / rows - offset * offset;
        o.out(1)[c] = static_cast<float>(pivot[c] + offset);
        o.out(2)[c] = static_cast<float>(variance < 0 ? 0 : variance);
      });
}

// Two passes: the sums that give dgamma and dbeta, then dx, which depends on both.
void differentiate_norm(const BatchNormGradient& op, const ChannelSums& sums, simd::Extent extent,
                        const Operands& o, ThreadPool& pool) {
  const Statistics statistics = Statistics::of(o, 2);
  float* scale = o.scratch_as();
  float* shift = scale + vector_floats(extent);
  float* slope = shift + vector_floats(extent);
  float* offset = slope + vector_floats(extent);
  compute_factors(statistics, op.epsilon, extent.channels, scale, shift);

  const bool given = op.mask == ReluMask::kGiven;
  const auto band_from = [&](int64_t first, Rows dy) {
    return simd::NormGradient{.dy = dy.from(first),
                              .x = o.inputs[1].from(first),
                              .relu = op.relu,
                              .activation = given ? o.inputs[6].from(first) : Rows(),
                              .recompute_mask = op.mask == ReluMask::kRecomputed,
                              .scale = scale,
                              .shift = shift,
                              .mean = statistics.mean};
  };
  const auto rows = static_cast<double>(extent.rows);
  sums.run(
      offset + vector_floats(extent),
      [&](int64_t first, simd::Extent band, float* totals, float* products) {
        simd::sum_norm_gradient(band_from(first, o.inputs[0]), band, totals, products,
                                given ? o.outputs[3].from(first) : Rows());
      },
      [&](int64_t c, double total, double products) {
        const double variance = double{statistics.variance[c]} + op.epsilon;
        o.out(1)[c] = static_cast<float>(products / std::sqrt(variance));
        o.out(2)[c] = static_cast<float>(total);
        slope[c] = static_cast<float>(-scale[c] * products / variance / rows);
        offset[c] = static_cast<float>(-scale[c] * total / rows);
      });
  for_each_band(pool, extent, [&](int64_t first, simd::Extent band) {
    simd::finish_norm_gradient(band_from(first, given ? o.outputs[3] : o.inputs[0]), slope, offset,
                               o.epilogue.addend.from(first), band, o.outputs[0].from(first));
  });
}

}  // namespace

Kernel make_kernel(const BatchNorm& op, const Context& context) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  const ChannelSums sums(extent, context.pool);
  return {.run =
              [op, extent, sums, &pool = context.pool](const Operands& o) {
                measure_batch(sums, extent, o);
                normalize({o.in(1), o.in(2), o.out(1), o.out(2)}, op.epsilon, extent, o, pool);
              },
          .scratch_bytes = float_bytes(sums.scratch_floats() + 2 * vector_floats(extent)),
          .overwrites = elementwise_overwrites(context.node, {0})};
}

Kernel make_kernel(const Normalize& op, const Context& context) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  return {.run = [op, extent, &pool = context.pool](
                     const Operands& o) { normalize(Statistics::of(o, 1), op.epsilon, extent, o, pool); },
          .scratch_bytes = float_bytes(2 * vector_floats(extent)),
          .overwrites = elementwise_overwrites(context.node, {0})};
}

Kernel make_kernel(const NormalizeFactors& op, const Context& context) {
  return {.run = [op, channels = context.input_shape(0).channels()](const Operands& o) {
    compute_factors(Statistics::of(o, 0), op.epsilon, channels, o.out(0), o.out(1));
  }};
}

Kernel make_kernel(const BatchNormGradient& op, const Context& context) {
  const simd::Extent extent = extent_of(context.input_shape(0));
  const ChannelSums sums(extent, context.pool);
  const Node& node = context.node;
  // The masked dy is written in the first pass, so it may replace only what the second does not read.
  std::vector<Overwrite> overwrites = elementwise_overwrites(node, {1});
  overwrites.push_back(
      {.output = node.outputs[op.mask == ReluMask::kGiven ? 3 : 0], .input = node.inputs[0]});
  return {.run = [op, extent, sums,
                  &pool = context.pool](const Operands& o) { differentiate_norm(op, sums, extent, o, pool); },
          .scratch_bytes = float_bytes(4 * vector_floats(extent) + sums.scratch_floats()),
          .overwrites = overwrites};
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
