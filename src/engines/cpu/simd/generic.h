#pragma once

#include "base/arithmetic.h"
#include "engines/host/operands.h"
#include "graph/ops/formulas.h"

// Parts of the generic ops' work, on the calling thread. Each tensor is dense, and in fp32 or bf16.

namespace cnnbench::engines::simd {

// `y` may be the memory of an operand that is read in order.
void map_elements(const Mapping& work, Rows a, Rows b, Range outputs, Rows y);

// Sets sums[i] for each of these outputs, from these terms only.
void contract_elements(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums);

}  // namespace cnnbench::engines::simd
