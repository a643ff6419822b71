#pragma once

#include "engines/cpu/simd/windows.h"

// Depthwise convolutions of the usual widths. Each keeps several pixels of a vector of channels in registers,
// so that it loads a source once for all the taps that meet it.

namespace cnnbench::engines::simd {

inline bool can_slide(const WindowAxis& across) {
  return (across.size == 3 || across.size == 5 || across.size == 7) && across.stride <= 2 &&
         across.dilation == 1;
}

// The same as sum_weighted() and correlate().
void slide_weights(const Line& line, const float* kernel);
void slide_correlation(const Line& line, float* sums);

}  // namespace cnnbench::engines::simd
