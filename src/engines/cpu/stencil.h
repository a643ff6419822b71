#pragma once

#include <cstdint>
#include <vector>

#include "engines/vocabulary.h"
#include "graph/window.h"

namespace cnnbench::engines::cpu {

// Which pixels of a source image each pixel of a target image draws on. With it one loop, free of tests for
// borders and strides, runs a window forwards or takes its gradient backwards.
struct Stencil {
  // Along one axis. A row's link and a column's add up to a pixel's, and their shares multiply.
  struct Link {
    int64_t pixel;  // of the source image
    int64_t tap;
    float share;  // of the window's mean
  };
  using Axis = std::vector<std::vector<Link>>;  // by the target's row or column

  static Stencil forwards(const Window& window);   // from x to y
  static Stencil backwards(const Window& window);  // from dy to dx

  WindowAxis across;  // the window's columns, for kernels that slide along a line
  bool is_backwards = false;
  Axis rows;
  Axis columns;
  int64_t source_pixels = 0;
  std::vector<int64_t> reach;  // by row: the source pixel after the last that it or an earlier row draws on
};

}  // namespace cnnbench::engines::cpu
