#pragma once

#include "engines/cpu/simd/windows.h"

// Depthwise convolutions of the usual widths. Each keeps several pixels of a vector of channels in registers,
// so that it loads a source once for all the taps that meet it.

namespace cnnbench::engines::simd {

// The same as sum_weighted() and correlate(), for as many of the channels as they can take. Both return the
// first that is left.
int64_t slide_weights(const Line& line, const float* kernel);
int64_t slide_correlation(const Line& line, float* sums);

}  // namespace cnnbench::engines::simd
