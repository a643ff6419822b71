#pragma once

#include <cstdint>

// LocalResponseNorm over rows of channels, on the calling thread.

namespace cnnbench::engines::simd {

struct ResponseNorm {
  int64_t channels = 0;
  int64_t radius = 0;
  float alpha = 0;

  // A row with zeros at both ends, so that every window is whole. The buffer holds two.
  int64_t padded_floats() const { return channels + 2 * radius; }
  int64_t buffer_floats() const { return 2 * padded_floats(); }
};

void normalize_responses(const ResponseNorm& norm, int64_t rows, const float* x, float* buffer, float* y);

void response_norm_gradient(const ResponseNorm& norm, int64_t rows, const float* dy, const float* x,
                            float* buffer, float* dx);

}  // namespace cnnbench::engines::simd
