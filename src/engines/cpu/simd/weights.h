#pragma once

#include <array>
#include <cstdint>

#include "engines/vocabulary.h"
#include "graph/optimizer.h"

namespace cnnbench::engines::simd {

struct UpdateStep {
  Optimizer optimizer;
  float rate = 0;
  float unscale = 1;  // the inverse of the loss scale
  float shrink = 0;   // the share of each weight that AdamW's decay takes in this step
};

using Slots = std::array<float*, 2>;  // as many as the optimizer has

// The Update op on `count` weights.
void update_weights(const UpdateStep& step, const float* gradient, int64_t count, float* weights,
                    Slots slots);

// The sum of (factor * value)^2. Adds up in single precision, so keep `count` to some thousands.
float sum_squares(const float* values, int64_t count, float factor);

}  // namespace cnnbench::engines::simd
