#include "engines/cpu/conv/products.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

using simd::kTileRows;

simd::Prefetch share_of(const PanelProduct::Upcoming& upcoming, int64_t tile, int64_t tiles, int64_t depth) {
  if (upcoming.row_step <= upcoming.row_floats || upcoming.rows <= 1) {
    return simd::Prefetch::of_part(upcoming.start, upcoming.rows * upcoming.row_floats, tile, tiles, depth);
  }
  // With gaps between the rows, each tile takes one cache line from every row.
  return {.address = reinterpret_cast<uintptr_t>(upcoming.start + upcoming.row_floats * tile / tiles),
          .step_bytes = float_bytes(upcoming.row_step)};
}

}  // namespace

void multiply_panel(const PanelProduct& product) {
  simd::Tile tile{.columns = product.columns,
                  .depth = product.depth,
                  .a_step = product.a.column_step,
                  .b = product.b,
                  .b_step = product.b_step,
                  .c = product.c,
                  .epilogue = {.addend = product.accumulate ? product.c : nullptr}};
  const int64_t tiles = divide_up(product.rows, kTileRows);
  for (int64_t index = 0; index < tiles; ++index) {
    const int64_t first_row = index * kTileRows;
    tile.rows = std::min(kTileRows, product.rows - first_row);
    for (int64_t i = 0; i < kTileRows; ++i) {
      const int64_t row = std::min(first_row + i, product.rows - 1);
      tile.a[i] = product.a.from(row, 0).data;
      tile.c_offsets[i] = row * product.c_step;
    }
    // Prefetching an unmapped address costs a page walk each time, so with nothing to fetch, name B.
    tile.prefetch = product.upcoming.start != nullptr
                        ? share_of(product.upcoming, index, tiles, product.depth)
                        : simd::Prefetch{.address = reinterpret_cast<uintptr_t>(product.b)};
    simd::multiply_tile(tile);
  }
}

int64_t padded_row(int64_t floats) { return (divide_up(floats, simd::kLongestVector) | 1) * simd::kLongestVector; }

}  // namespace cnnbench::cpu
