#pragma once

#include <cstdint>

#include "engines/cpu/stencil.h"
#include "engines/host/operands.h"

// The ops that slide a window over each channel on its own. Each call makes one line of pixels.

namespace cnnbench::engines::simd {

struct Line {
  const cpu::Stencil* stencil = nullptr;
  int64_t row = 0;  // of the target image
  int64_t channels = 0;
  int64_t first_channel = 0;  // those before it are done
  Rows source;                // from the image's first pixel
  Rows target;                // from the line's first pixel
  EpilogueData epilogue;      // likewise
};

// `winners` begins where `target` does in the first, which takes no epilogue, and where `source` does in the
// second.
void pool_maxima(const Line& line, uint8_t* winners);
void route_to_winners(const Line& line, const uint8_t* winners);

void sum_shares(const Line& line);
void sum_weighted(const Line& line, const float* kernel);

// Adds this line's part of a depthwise kernel's gradient to `sums`. It reads `target`, which is dy.
void correlate(const Line& line, float* sums);

}  // namespace cnnbench::engines::simd
