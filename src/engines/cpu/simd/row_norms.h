#pragma once

#include "engines/cpu/simd/channels.h"

// Layer norm and softmax, which work along each row of a matrix, on the calling thread. The matrices of a
// call are all fp32 or all bf16, and the output may be the very memory of an input.

namespace cnnbench::engines::simd {

struct RowNorm {
  Rows x;
  const float* gamma = nullptr;
  float epsilon = 0;
};

void normalize_rows(const RowNorm& norm, const float* beta, Extent extent, Rows y);

struct RowNormGradients {
  Rows x;
  float* gamma = nullptr;
  float* beta = nullptr;
};

// The addend may be empty.
void row_norm_gradient(const RowNorm& norm, Rows dy, Rows addend, Extent extent, const RowNormGradients& of);

// y = softmax(x * scale)
void softmax_rows(Rows x, float scale, Extent extent, Rows y);
void softmax_gradient_rows(Rows dy, Rows y, float scale, Extent extent, Rows dx);

}  // namespace cnnbench::engines::simd
