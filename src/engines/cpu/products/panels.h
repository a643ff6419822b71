#pragma once

#include <array>
#include <cstdint>

#include "engines/cpu/simd/gemm.h"

namespace cnnbench::cpu {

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

// C = A * B, or C += A * B, for one panel of B and any number of rows, on the calling thread.
struct PanelProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;  // up to simd::panel_width()
  bool pairs = false;   // see simd::Tile
  simd::Strided a;
  const float* b = nullptr;  // each row readable up to a whole vector
  int64_t b_step = 0;
  float* c = nullptr;
  int64_t c_step = 0;
  bool accumulate = false;

  std::array<Upcoming, 3> upcoming;  // any may be empty
};

void multiply_panel(const PanelProduct& product);

// A row length for buffers that tiles walk down: whole vectors, and an odd number of cache lines, so that
// successive rows do not fall into the same few cache sets.
int64_t padded_row(int64_t floats);

}  // namespace cnnbench::cpu
