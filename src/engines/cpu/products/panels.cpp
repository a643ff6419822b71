#include "engines/cpu/products/panels.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {
namespace {

using simd::kTileRows;

// Runs the tiles `tiles` of a product, which between them fetch `upcoming`.
void multiply_tiles(const PanelProduct& product, Range tiles, const Upcoming& upcoming) {
  if (tiles.size() == 0) {
    return;
  }
  const Upcoming share = upcoming.part(0, tiles.size());
  const int64_t share_bytes = float_bytes(share.row_floats);
  // With gaps between the rows, a tile takes one cache line from each. With nothing to fetch it names B,
  // since each prefetch of an unmapped address costs a page walk.
  const simd::Prefetch first{
      .address = reinterpret_cast<uintptr_t>(share.start != nullptr ? share.start : product.b),
      .step_bytes = share.rows > 1 ? float_bytes(share.row_step) : divide_up(share_bytes, product.depth),
      .tile_bytes = share_bytes};
  const int64_t top = tiles.begin * kTileRows;
  simd::multiply_tile_column({.columns = product.columns,
                              .depth = product.depth,
                              .pairs = product.pairs,
                              .a_step = product.a.column_step,
                              .b = product.b,
                              .b_step = product.b_step,
                              .c = Rows::of(product.c, product.c_step).from(top),
                              .prefetch = first},
                             {.rows = std::min(tiles.end * kTileRows, product.rows) - top,
                              .a = product.a.from(top, 0).data,
                              .a_row_step = product.a.row_step,
                              .accumulate = product.accumulate});
}

}  // namespace

Upcoming Upcoming::part(int64_t index, int64_t parts) const {
  Upcoming share = row_step <= row_floats ? contiguous(start, rows * row_floats) : *this;
  share.row_floats = divide_up(share.row_floats, parts);
  share.start += index * share.row_floats;
  return share;
}

void multiply_panel(const PanelProduct& product) {
  // The tiles are dealt out in proportion, so that all come in at one rate.
  const int64_t tiles = divide_up(product.rows, kTileRows);
  // Whatever a hint says, each tile must run exactly once.
  const auto size_of = [](const Upcoming& upcoming) {
    return std::max<int64_t>(upcoming.rows * upcoming.row_floats, 0);
  };
  int64_t floats = 0;
  for (const Upcoming& upcoming : product.upcoming) {
    floats += size_of(upcoming);
  }
  Range turn;
  int64_t dealt = 0;
  for (const Upcoming& upcoming : product.upcoming) {
    dealt += size_of(upcoming);
    turn = {turn.end, dealt == floats ? tiles : divide_up(tiles * dealt, floats)};
    multiply_tiles(product, turn, upcoming);
  }
}

int64_t padded_row(int64_t floats) {
  return (divide_up(floats, simd::kLongestVector) | 1) * simd::kLongestVector;
}

}  // namespace cnnbench::cpu
