#pragma once

#include "base/arithmetic.h"
#include "engines/host/operands.h"
#include "graph/ops/generic.h"

// Parts of the generic ops' work, on the calling thread. Each tensor is dense, and in fp32 or bf16.

namespace cnnbench::engines::simd {

// For copies and arithmetic. `y` may be the memory of an operand that is read in order.
void map_elements(const Mapping& work, Rows a, Rows b, Range outputs, Rows y);

// Sets sums[i] for each of these outputs, from these terms only.
void contract_elements(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums);

// Whether contract_elements() puts terms of one output into a vector, and not one term of several outputs.
inline bool sums_along_memory(const Contraction& work) {
  return work.a.summed.inner_step() == 1 && work.b.summed.inner_step() == 1;
}

// Writes these positions of a Resample, which are numbered through all of `y`. Each has `inner` elements.
void resample_positions(const Resample::Taps& taps, int64_t inner, Rows x, Range positions, Rows y);

}  // namespace cnnbench::engines::simd
