#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "input/image.h"
#include "input/pipeline_options.h"

namespace cnnbench {

// Each value becomes value * scale + the offset of its channel.
struct Normalization {
  float scale = 1;
  std::array<float, 3> offsets{};
};

struct ResizeOptions {
  int64_t side = 0;
  ResizeMethod method = ResizeMethod::kBilinear;  // not kRoundRobin
  // The image is resized to this, which is at least `side` each way, and its centre is cut out.
  std::optional<ImageSize> before_cut;
  bool mirror = false;  // left to right, before resizing; the order matters, as the sampling is not centred
  Normalization normalization;
};

// Fills `output`, of [side, side, 3], in one pass. Samples as TensorFlow 1 does: output pixel i lies at
// i * input size / output size, with no half-pixel shift and no antialiasing.
void resize(const Image& image, const ResizeOptions& options, std::span<float> output);

}  // namespace cnnbench
