#pragma once

#include <algorithm>
#include <cstdint>

#include "engines/host/kernel.h"

// Which pixels a 1x1 window reads, and which it steps over.

namespace cnnbench::cpu {

// The input pixel under an output pixel. For those past the last, the number of input pixels.
inline int64_t pixel_under(const ConvGeometry& geometry, int64_t output_pixel) {
  const auto& [rows, columns] = geometry.window;
  const int64_t pixel =
      rows.stride == 1 && columns.stride == 1 ? output_pixel : geometry.window.corner(output_pixel);
  return std::min(pixel, geometry.batch * rows.input * columns.input);
}

// From the first one's up to that of the one after the last, so with those that the window steps over.
inline Range pixels_under(const ConvGeometry& geometry, Range output_pixels) {
  return {pixel_under(geometry, output_pixels.begin), pixel_under(geometry, output_pixels.end)};
}

// Completes a kernel that writes the input's gradient only under the windows.
Kernel filling_skipped_pixels(Kernel kernel, const ConvGeometry& geometry, ThreadPool& pool);

}  // namespace cnnbench::cpu
