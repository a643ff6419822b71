#pragma once

#include <cstdint>

#include "engines/host/operands.h"

// Passes over a [rows, channels] matrix, each on the calling thread. An output may be the very memory of an
// input of its size.

namespace cnnbench::simd {

struct Extent {
  int64_t rows = 0;
  int64_t channels = 0;
};

// y = epilogue(x). In every SIMD kernel, an epilogue with a scale has a shift too.
void apply_epilogue(const float* x, const EpilogueData& epilogue, Extent extent, float* y);

// dx = dy where y > 0, else 0
void mask_by_positive(const float* dy, const float* y, int64_t count, float* dx);

// For each channel, the sums of (x - pivot) and of its square. A pivot near the mean keeps the variance from
// being the small difference of two large numbers.
void sum_moments(const float* x, const float* pivot, Extent extent, float* sums, float* squares);

// What both passes of a batch norm's gradient read. Pointers without a remark are per channel.
struct NormGradient {
  const float* dy = nullptr;          // a matrix
  const float* x = nullptr;           // a matrix
  const float* activation = nullptr;  // a matrix; if set, dy counts only where this is positive
  bool recompute_mask = false;        // if set, dy counts only where x * scale + shift is positive
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* mean = nullptr;
};

// For each channel, the sums of dy and of dy * (x - mean). With an activation, writes the masked dy too.
void sum_norm_gradient(const NormGradient& norm, Extent extent, float* sums, float* products, float* masked);

// dx = dy * scale + (x - mean) * slope + offset + addend, if there is one. It ignores the activation: pass
// the masked dy.
void finish_norm_gradient(const NormGradient& norm, const float* slope, const float* offset,
                          const float* addend, Extent extent, float* dx);

}  // namespace cnnbench::simd
