#pragma once

#include <cstdint>
#include <initializer_list>

#include "engines/cpu/simd/gemm.h"

namespace cnnbench::engines::cpu {

// Rows of memory that will be needed next, to be drawn into the cache meanwhile. They are never read, so they
// may run past the end of a tensor.
struct Upcoming {
  const float* start = nullptr;
  int64_t rows = 0;
  int64_t row_floats = 0;
  int64_t row_step = 0;

  static Upcoming contiguous(const float* start, int64_t floats) {
    return {.start = start, .rows = 1, .row_floats = floats};
  }
  static Upcoming of(Rows start, int64_t rows, int64_t row_elements) {
    const int64_t per_float = start.bf16 ? 2 : 1;
    return {.start = start.as<float>(),
            .rows = rows,
            .row_floats = row_elements / per_float,
            .row_step = start.pitch / per_float};
  }
  // One of `parts` equal shares.
  Upcoming part(int64_t index, int64_t parts) const;
};

// On the calling thread. Any of `upcoming` may be empty.
void multiply_panel(const simd::PanelProduct& gemm, std::initializer_list<Upcoming> upcoming = {});

// A row length for buffers that tiles walk down: whole vectors, and an odd number of cache lines, so that
// successive rows do not fall into the same few cache sets.
int64_t padded_row(int64_t floats);

}  // namespace cnnbench::engines::cpu
