#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/shape.h"

namespace cnnbench::graph {

enum class Padding : uint8_t {
  kValid,  // none
  kSame,   // just enough for ceil(input / stride) outputs; an odd cell goes after
  kFixed,  // size - 1 cells whatever the input and stride (the original's SAME_RESNET)
};

// How a window slides along one side of an image.
struct WindowAxis {
  int64_t input = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_before = 0;  // an average pool may have less than 0, which skips cells
  int64_t pad_after = 0;
  int64_t dilation = 1;  // cells from one tap to the next; only a GeneralConv may have more than 1

  int64_t span() const { return (size - 1) * dilation + 1; }
  int64_t output() const { return (input + pad_before + pad_after - span()) / stride + 1; }

  // The input cell under the window's first tap. It is negative in the padding.
  int64_t start(int64_t position) const { return position * stride - pad_before; }

  // The taps that lie on real cells, not on padding.
  Range taps(int64_t position) const {
    if (dilation == 1) {  // kernels ask this for each pixel, and a division is slow
      return {.begin = std::max<int64_t>(0, -start(position)),
              .end = std::min(size, input - start(position))};
    }
    const auto taps_before = [&](int64_t cell) {
      return divide_up(std::max<int64_t>(cell - start(position), 0), dilation);
    };
    return {.begin = taps_before(0), .end = std::min(size, taps_before(input))};
  }

  bool operator==(const WindowAxis&) const = default;
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;

  int64_t cells() const { return rows.size * columns.size; }
  bool is_dilated() const { return rows.dilation > 1 || columns.dilation > 1; }
  // The input pixel under the first tap of an output pixel's window, as if the image went on into the
  // padding. Both are numbered through the whole batch.
  int64_t corner(int64_t output_pixel) const {
    const int64_t line = output_pixel / columns.output();
    const int64_t row = line / rows.output() * rows.input + rows.start(line % rows.output());
    return row * columns.input + columns.start(output_pixel % columns.output());
  }
  Shape input_shape(int64_t batch, int64_t channels) const {
    return {batch, rows.input, columns.input, channels};
  }
  Shape output_shape(int64_t batch, int64_t channels) const {
    return {batch, rows.output(), columns.output(), channels};
  }

  bool operator==(const Window&) const = default;
};

// Throws a GraphError if the window does not fit even once.
WindowAxis make_window_axis(int64_t input, int64_t size, int64_t stride, Padding padding);

// A window over an NHWC tensor: square, or of any height and width.
Window make_window(const Shape& images, int64_t size, int64_t stride, Padding padding);
Window make_window(const Shape& images, int64_t height, int64_t width, int64_t stride, Padding padding);

}  // namespace cnnbench::graph
