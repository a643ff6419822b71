#pragma once

#include <cstdint>

#include "graph/window.h"

// Each makes one row of one image. The pointers are to that image, not to the row.

namespace cnnbench::simd {

void max_pool_row(const Window& window, int64_t channels, int64_t row, const float* x, float* y,
                  uint8_t* winners);

void max_pool_gradient_row(const Window& window, int64_t channels, int64_t row, const float* dy,
                           const uint8_t* winners, float* dx);

}  // namespace cnnbench::simd
