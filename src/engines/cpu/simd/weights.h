#pragma once

#include <cstdint>

#include "graph/optimizer.h"

namespace cnnbench::simd {

struct UpdateStep {
  Optimizer optimizer;
  float rate = 0;
  float unscale = 1;  // the inverse of the loss scale
};

// The Update op on `count` weights. `velocity` is momentum's slot, and null for sgd.
void update_weights(const UpdateStep& step, const float* gradient, int64_t count, float* weights,
                    float* velocity);

// Adds up in single precision, so keep `count` to some thousands.
float sum_squares(const float* values, int64_t count);

}  // namespace cnnbench::simd
