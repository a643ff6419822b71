#pragma once

#include <cstdint>
#include <span>

#include "input/image.h"

namespace cnnbench {

struct ResizeOptions {
  int64_t side = 0;
  bool mirror = false;  // left to right, before resizing; the order matters, as the sampling is not centred
  // Each value becomes value * scale + offset.
  float scale = 1;
  float offset = 0;
};

// Fills `output`, of [side, side, 3], in one pass. Samples as TensorFlow 1 does: output pixel i lies at
// i * input size / side, with no half-pixel shift and no antialiasing.
void resize_bilinear(const Image& image, const ResizeOptions& options, std::span<float> output);

}  // namespace cnnbench
