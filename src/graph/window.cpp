#include "graph/window.h"

#include "base/text.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

WindowAxis make_window_axis(int64_t input, int64_t size, int64_t stride, Padding padding) {
  if (size < 1 || stride < 1) {
    throw GraphError(formatted("a window needs a size and a stride from 1 up, got {} and {}", size, stride));
  }
  int64_t pad = 0;
  if (padding == Padding::kSame) {
    pad = std::max<int64_t>((divide_up(input, stride) - 1) * stride + size - input, 0);
  } else if (padding == Padding::kFixed) {
    pad = size - 1;
  }
  if (input + pad < size) {
    throw GraphError(formatted("a window of {} does not fit a side of {} without padding", size, input));
  }
  return {.input = input, .size = size, .stride = stride, .pad_before = pad / 2, .pad_after = pad - pad / 2};
}

Window make_window(const Shape& images, int64_t size, int64_t stride, Padding padding) {
  return make_window(images, size, size, stride, padding);
}

Window make_window(const Shape& images, int64_t height, int64_t width, int64_t stride, Padding padding) {
  if (images.rank() != 4) {
    throw GraphError(formatted("a window needs [N, H, W, C] images, got {}", images.to_string()));
  }
  return {.rows = make_window_axis(images[1], height, stride, padding),
          .columns = make_window_axis(images[2], width, stride, padding)};
}

}  // namespace cnnbench::graph
