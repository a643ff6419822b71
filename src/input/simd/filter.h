#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "input/image.h"

namespace cnnbench::input {

// Each pixel along one axis of the output is a weighted sum of neighbouring pixels of the input.
struct AxisFilter {
  static constexpr int kFractionBits = 22;  // of a weight

  int64_t most_taps = 0;
  std::vector<Range> sources;    // for each output pixel; neither end ever falls
  std::vector<int32_t> weights;  // most_taps for each
};

namespace simd {

// Fills `output`, of [rows, columns, 3]. Filters along each row first, and rounds to 8 bits after each pass.
void filter(const Image& image, const AxisFilter& rows, const AxisFilter& columns, std::span<uint8_t> output);

}  // namespace simd
}  // namespace cnnbench::input
