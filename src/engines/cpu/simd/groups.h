#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "engines/host/operands.h"

// Convolutions in narrow groups, in fp32. A vector of output channels draws on the few input channels of the
// groups that it touches. Where it touches several, each lane has weights of 0 for the other groups'
// channels.

namespace cnnbench::engines::simd {

int64_t vector_lanes();

constexpr int64_t kGroupPixels = 7;

// One vector of output channels.
struct GroupVector {
  Range outputs;
  Range inputs;
  int64_t weights = 0;  // the offset of its [taps, inputs, lanes] among those of all
};

// One tap of the window, for several output pixels.
struct GroupTap {
  int64_t tap;
  std::array<const float*, kGroupPixels> sources;  // the pixels under it; a row of zeros stands for padding
};

// Of up to kGroupPixels pixels, which lie `step` pixels apart in `y` and in the epilogue's addend.
struct GroupTargets {
  Rows y;
  EpilogueData epilogue;
  int64_t count = 0;
  int64_t step = 1;
};

void convolve_groups(std::span<const GroupTap> taps, std::span<const GroupVector> vectors,
                     const float* weights, const GroupTargets& targets);

constexpr int64_t kCorrelatedInputs = 8;

// Some lines of output pixels under one tap. Both tensors are copies in which the channels that are needed
// together lie side by side.
struct GroupCorrelation {
  const float* x = nullptr;  // kCorrelatedInputs channels of the pixel under the first
  int64_t x_column_step = 0;
  int64_t x_line_step = 0;
  const float* dy = nullptr;  // a vector for each pixel, without gaps
  int64_t lines = 0;
  int64_t columns = 0;
};

// Adds to sums[kCorrelatedInputs, lanes].
void correlate_groups(const GroupCorrelation& work, float* sums);

// Copies `channels` of each of `pixels` rows into planes of `width` channels, which is kCorrelatedInputs or
// the lanes. A last plane is filled up with zeros.
void split_into_planes(Rows source, int64_t pixels, int64_t channels, int64_t width, Rows planes);

}  // namespace cnnbench::engines::simd
