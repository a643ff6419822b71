#pragma once

#include <cstdint>

#include "engines/host/operands.h"

// Passes over a [rows, channels] matrix, each on the calling thread. An output may be the very memory of an
// input of its size. Except in copy_rows(), the Rows of one call are all fp32 or all bf16.

namespace cnnbench::engines::simd {

struct Extent {
  int64_t rows = 0;
  int64_t channels = 0;
  bool cached = false;  // a hint, which decides the order of the work
};

void copy_rows(Rows x, Extent extent, Rows y);

// y = epilogue(x). In every SIMD kernel, an epilogue with a scale has a shift too, and its `function` is left
// to finish_epilogue().
void apply_epilogue(Rows x, const EpilogueData& epilogue, Extent extent, Rows y);

// sums += terms
inline void add_into(float* sums, const float* terms, int64_t count) {
  apply_epilogue(Rows::of(sums), {.addend = Rows::of(terms)}, {1, count}, Rows::of(sums));
}

// The ReluGradient op.
void mask_by_relu(Relu relu, Rows dy, Rows y, Extent extent, Rows dx);

// For each channel, the sums of (x - pivot) and of its square. A pivot near the mean keeps the variance from
// being the small difference of two large numbers.
void sum_moments(Rows x, const float* pivot, Extent extent, float* sums, float* squares);

// What both passes of a batch norm's gradient read. The pointers are per channel.
struct NormGradient {
  Rows dy;
  Rows x;
  Relu relu;
  Rows activation;              // if set, dy counts only where the ReLU that gave this passes it
  bool recompute_mask = false;  // if set, the same for x * scale + shift
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* mean = nullptr;

  NormGradient from(int64_t row, int64_t channel) const {
    return {dy.from(row, channel),
            x.from(row, channel),
            relu,
            activation.from(row, channel),
            recompute_mask,
            scale + channel,
            shift + channel,
            mean + channel};
  }
};

// For each channel, the sums of dy and of dy * (x - mean). With an activation, writes the masked dy too.
void sum_norm_gradient(const NormGradient& norm, Extent extent, float* sums, float* products, Rows masked);

// dx = dy * scale + (x - mean) * slope + offset + addend, if there is one. It ignores the activation: pass
// the masked dy.
void finish_norm_gradient(const NormGradient& norm, const float* slope, const float* offset, Rows addend,
                          Extent extent, Rows dx);

}  // namespace cnnbench::engines::simd
