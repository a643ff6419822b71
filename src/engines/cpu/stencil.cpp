#include "engines/cpu/stencil.h"

#include <algorithm>

namespace cnnbench::cpu {
namespace {

// The steps are those from one position along this axis to the next, in source pixels and in taps.
Stencil::Axis link_axis(const WindowAxis& axis, bool forwards, int64_t pixel_step, int64_t tap_step) {
  Stencil::Axis links(forwards ? axis.output() : axis.input);
  for (int64_t output = 0; output < axis.output(); ++output) {
    const Range taps = axis.taps(output);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t input = axis.start(output) + tap;
      links[forwards ? output : input].push_back({.pixel = (forwards ? input : output) * pixel_step,
                                                  .tap = tap * tap_step,
                                                  .share = 1 / static_cast<float>(taps.size())});
    }
  }
  return links;
}

Stencil link(const Window& window, bool forwards, const Shape& source) {
  Stencil stencil{.rows = link_axis(window.rows, forwards, source[2], window.columns.size),
                  .columns = link_axis(window.columns, forwards, 1, 1),
                  .source_pixels = source.rows()};
  const WindowAxis& across = window.columns;
  if (window.rows.size == 3 && across.size == 3 && (forwards || across.stride == 1)) {
    const int64_t direction = forwards ? 1 : -1;
    stencil.slide = {.step = across.stride,
                     .first = -direction * across.pad_before,
                     .direction = direction,
                     .source_columns = source[2]};
  }
  int64_t reach = 0;
  for (const std::vector<Stencil::Link>& row : stencil.rows) {
    for (const Stencil::Link& down : row) {
      reach = std::max(reach, down.pixel + source[2]);
    }
    stencil.reach.push_back(reach);
  }
  return stencil;
}

}  // namespace

Stencil Stencil::forwards(const Window& window) { return link(window, true, window.input_shape(1, 1)); }

Stencil Stencil::backwards(const Window& window) { return link(window, false, window.output_shape(1, 1)); }

}  // namespace cnnbench::cpu
