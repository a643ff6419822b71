#include "engines/cpu/norm_passes.h"

#include <cmath>

#include "engines/cpu/rows.h"

namespace cnnbench::cpu {

void Statistics::compute_factors(float epsilon, int64_t channels, float* scale, float* shift) const {
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] = gamma[c] / std::sqrt(variance[c] + epsilon);
    shift[c] = static_cast<float>(beta[c] - double{mean[c]} * scale[c]);
  }
}

NormPasses::NormPasses(const Graph& graph, const Node& norm, ThreadPool& pool)
    : gradient_(norm.is<BatchNorm>() ? std::nullopt : std::optional(std::get<BatchNormGradient>(norm.op))),
      epsilon_(gradient_ ? gradient_->epsilon : std::get<BatchNorm>(norm.op).epsilon),
      extent_(extent_of(graph.shape(norm.inputs[0]))),
      sums_(extent_, pool) {}

simd::NormGradient NormPasses::operands_of(const BatchNormGradient& op, const Operands& o, Rows dy) const {
  return {.dy = dy,
          .x = o.inputs[1],
          .relu = op.relu,
          .activation = also_summed(o)[1],
          .recompute_mask = op.mask == BatchNormGradient::ReluMask::kRecomputed,
          .scale = factors(o, kScale),
          .shift = factors(o, kShift),
          .mean = Statistics::of(o, 2).mean};
}

std::array<Rows, 2> NormPasses::also_summed(const Operands& o) const {
  return {gradient_ ? o.inputs[1] : Rows(), mask_is_given() ? o.inputs[6] : Rows()};
}

void NormPasses::begin(const Operands& o) const {
  if (gradient_) {
    Statistics::of(o, 2).compute_factors(epsilon_, extent_.channels, factors(o, kScale), factors(o, kShift));
  }
}

void NormPasses::sum(const Operands& o, const ChannelSums::Share& share) const {
  if (gradient_) {
    sums_.add_norm_gradient(share, operands_of(*gradient_, o, o.inputs[0]), masked_dy(o), o.scratch);
  } else {
    sums_.add_moments(share, o.inputs[0], o.scratch);
  }
}

void NormPasses::conclude(const Operands& o) const {
  const auto rows = static_cast<double>(extent_.rows);
  if (!gradient_) {
    sums_.conclude(o.scratch, [&](int64_t c, double total, double squares) {
      const double mean = total / rows;
      const double variance = squares / rows - mean * mean;
      o.out(1)[c] = static_cast<float>(mean);
      o.out(2)[c] = static_cast<float>(variance < 0 ? 0 : variance);
    });
    Statistics{o.in(1), o.in(2), o.out(1), o.out(2)}.compute_factors(epsilon_, extent_.channels,
                                                                     factors(o, kScale), factors(o, kShift));
    return;
  }
  sums_.conclude(o.scratch, [&](int64_t c, double total, double products) {
    const double variance = double{Statistics::of(o, 2).variance[c]} + epsilon_;
    const double scale = factors(o, kScale)[c];
    o.out(1)[c] = static_cast<float>(products / std::sqrt(variance));
    o.out(2)[c] = static_cast<float>(total);
    factors(o, kSlope)[c] = static_cast<float>(-scale * products / variance / rows);
    factors(o, kOffset)[c] = static_cast<float>(-scale * total / rows);
  });
}

void NormPasses::write(const Operands& o, const Patch& patch) const {
  const int64_t first = patch.channels.begin;
  if (gradient_) {
    simd::finish_norm_gradient(operands_of(*gradient_, o, masked_dy(o)).from(patch.rows.begin, first),
                               factors(o, kSlope) + first, factors(o, kOffset) + first,
                               patch.of(o.epilogue.addend), patch.extent(), patch.of(o.outputs[0]));
  } else {
    const EpilogueData epilogue{.scale = factors(o, kScale),
                                .shift = factors(o, kShift),
                                .addend = o.epilogue.addend,
                                .relu = o.epilogue.relu};
    simd::apply_epilogue(patch.of(o.inputs[0]), epilogue.from(patch.rows.begin, first), patch.extent(),
                         patch.of(o.outputs[0]));
  }
}

}  // namespace cnnbench::cpu
