#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "input/image.h"
#include "input/image_ops.h"

namespace cnnbench::input {

struct Tap {
  int32_t source = 0;  // a row or a column of the input
  float weight = 0;
};

// Each row, or each column, of the output is a weighted sum of `per_pixel` of the input's.
struct AxisTaps {
  int64_t per_pixel = 0;
  std::vector<Tap> taps;

  int64_t size() const { return std::ssize(taps) / per_pixel; }
};

namespace simd {

// Fills `output`, of [rows.size(), columns.size(), 3].
void resample(const Image& image, const AxisTaps& rows, const AxisTaps& columns,
              const Normalization& normalization, std::span<float> output);

}  // namespace simd
}  // namespace cnnbench::input
