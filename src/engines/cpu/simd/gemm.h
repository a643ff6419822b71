#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/arithmetic.h"
#include "engines/host/operands.h"
#include "graph/window.h"

// The one matrix-product kernel under all of our own convolutions: a tile of C = A * B held in registers.

namespace cnnbench::engines::simd {

constexpr int64_t kTileRows = 6;
// No instruction set has wider tiles or longer vectors, in floats.
constexpr int64_t kWidestPanel = 64;
constexpr int64_t kLongestVector = 16;

// The columns of a tile on this machine. B is read as panels of that width.
int64_t panel_width();
// Highway's name for the instruction set that these kernels run on.
const char* instruction_set();
// Whether a Tile may have `pairs`.
bool multiplies_pairs();

// Memory to draw into the cache while the arithmetic goes on: one address for each step of the depth. It is
// never read, so it need not be valid.
struct Prefetch {
  uintptr_t address = 0;
  int64_t step_bytes = 0;
  int64_t tile_bytes = 0;  // from one tile's address to the next's
};

// The fewest tiles that cover some rows. The last few are one row lower, so that little arithmetic is wasted.
struct RowTiles {
  explicit RowTiles(int64_t all_rows)
      : rows(all_rows),
        count(divide_up(rows, kTileRows)),
        high(std::max<int64_t>(rows - count * (kTileRows - 1), 0)) {}

  int64_t top(int64_t tile) const { return std::min(tile * (kTileRows - 1) + std::min(tile, high), rows); }

  int64_t rows;
  int64_t count;
  int64_t high;  // of kTileRows
};

struct Tile {
  int64_t rows = kTileRows;
  int64_t columns = 0;
  int64_t depth = 0;
  // Each float of A and B is really two bf16s that follow one another along the depth, and counts as one
  // step.
  bool pairs = false;

  // A(row, k) = a[row][k * a_step]. For fewer rows, repeat the last one here and in `c_offsets`.
  std::array<const float*, kTileRows> a{};
  int64_t a_step = 1;
  // B(k, column) = b[k * b_step + column]. Each row must be readable up to a whole vector.
  const float* b = nullptr;
  int64_t b_step = 0;
  // C(row, column) = c[c_offsets[row] + column], and the epilogue's addend likewise. Both are bf16 with
  // pairs, else fp32.
  Rows c;
  std::array<int64_t, kTileRows> c_offsets{};
  EpilogueData epilogue;

  Prefetch prefetch;
};

// Tiles side by side, of any `columns`. A is dense, and B is panel after panel; both steps are ignored. Each
// tile also draws its own part of `wanted` into the cache.
// With a `count` above 1, it goes on to that many rows of tiles of the full height, whose rows are evenly
// spaced.
void multiply_tile_row(const Tile& tile, const std::array<Rows, 2>& wanted, int64_t count = 1);

// A matrix in any layout: element (row, column) is data[row * row_step + column * column_step].
struct Strided {
  const float* data = nullptr;
  int64_t row_step = 0;
  int64_t column_step = 1;

  Strided from(int64_t row, int64_t column) const {
    return {.data = data + row * row_step + column * column_step,
            .row_step = row_step,
            .column_step = column_step};
  }
};

// C = A * B, or C += A * B, for one panel of B and any number of rows. The fields are as in a Tile, but C is
// always fp32.
struct PanelProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;  // up to panel_width()
  bool pairs = false;
  Strided a;
  const float* b = nullptr;
  int64_t b_step = 0;
  float* c = nullptr;
  int64_t c_step = 0;
  bool accumulate = false;
};

// Runs those of the product's RowTiles.
void multiply_tile_column(const PanelProduct& product, Range tiles, const Prefetch& prefetch);

// Copies `depth` rows of up to panel_width() columns into a dense panel of that width, padded with zeros.
void pack_panel(Strided source, int64_t depth, int64_t columns, float* panel);

// Copies all that lies under the window of each of these output pixels into a row of `patches`, in the order
// of the weights. `x` is dense fp32. Up to kLongestVector floats after each row are overwritten.
void gather_patches(const Window& window, Rows x, Range pixels, Rows patches);

// Makes pairs, rounded to bf16, of `count` elements of each of `rows` rows: the first with the second, and so
// on, an odd last one with zeros. Each row of pairs is padded with zeros to a whole vector.
void pair_rows(Rows source, int64_t rows, int64_t count, Rows pairs);

}  // namespace cnnbench::engines::simd
