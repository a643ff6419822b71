#pragma once

#include <cstdint>
#include <utility>

#include "engines/cpu/rows.h"
#include "engines/cpu/simd/windows.h"

// For the kernels that make images a line of pixels at a time.

namespace cnnbench::cpu {

// Where a simd::Line begins, in pixels of the whole batch.
struct LineStart {
  int64_t source;
  int64_t target;
};

// Calls body(line, start) for these lines, which are numbered through the batch.
template <typename Body>
void for_each_line(const simd::Line& whole, Range lines, const Body& body) {
  const Stencil& stencil = *whole.stencil;
  for (int64_t index = lines.begin; index < lines.end; ++index) {
    const LineStart start{.source = index / std::ssize(stencil.rows) * stencil.source_pixels,
                          .target = index * std::ssize(stencil.columns)};
    body(simd::Line{.stencil = &stencil,
                    .row = index % std::ssize(stencil.rows),
                    .channels = whole.channels,
                    .source = whole.source.from(start.source),
                    .target = whole.target.from(start.target),
                    .epilogue = whole.epilogue.from(start.target)},
         start);
  }
}

// Makes the first output from the first input, by body(operands, line, start).
template <typename Body>
Kernel line_kernel(Stencil stencil, const Site& site, Body body) {
  return {.run =
              [stencil = std::move(stencil), y = site.output_shape(0), body,
               &pool = site.pool](const Operands& o) {
                const simd::Line whole{.stencil = &stencil,
                                       .channels = y[3],
                                       .source = o.inputs[0],
                                       .target = o.outputs[0],
                                       .epilogue = o.epilogue};
                pool.run_ranges(y[0] * y[1], rows_per_task(y[0] * y[1], y[2] * y[3], pool), [&](Range lines) {
                  for_each_line(whole, lines,
                                [&](const simd::Line& line, LineStart start) { body(o, line, start); });
                });
              },
          .overwrites = elementwise_overwrites(site.node, {})};
}

}  // namespace cnnbench::cpu
