#pragma once

#include "engines/vocabulary.h"
#include "graph/ops/convolution.h"

// Convolutions that oneDNN gets wrong, in our own copy or in a framework's.

namespace cnnbench::engines {

// In 3.5 and 3.13, the 1x1 kernels for the weight gradient gather strided pixels as if each had a whole
// vector of channels. With fewer, they write past their buffer, and threads spoil each other's sums.
inline bool overruns_onednn_gather(const auto& geometry) {
  const auto& [rows, columns] = geometry.window;
  return geometry.window.cells() == 1 && rows.stride * columns.stride > 1 && geometry.in_channels < 16;
}

// In 3.5 and 3.13, the bf16 weight gradient is then wrong. 3.5 also multiplies memory that it has not
// written, in fp32 too, which may hold a NaN.
inline bool window_exceeds_image(const Window& window) {
  return window.rows.span() > window.rows.input || window.columns.span() > window.columns.input;
}

// In 3.5, the bf16 weight gradient then multiplies memory that it has not written.
inline bool stride_exceeds_image(const Window& window) {
  return window.rows.stride > window.rows.input || window.columns.stride > window.columns.input;
}

}  // namespace cnnbench::engines
