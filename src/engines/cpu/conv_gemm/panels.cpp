#include "engines/cpu/conv_gemm/panels.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::engines::cpu {
namespace {

using simd::PanelProduct;

// Runs the tiles `tiles` of a GEMM, which between them fetch `upcoming`.
void multiply_tiles(const PanelProduct& gemm, Range tiles, const Upcoming& upcoming) {
  if (tiles.size() == 0) {
    return;
  }
  const Upcoming share = upcoming.part(0, tiles.size());
  const int64_t share_bytes = float_bytes(share.row_floats);
  // With gaps between the rows, a tile takes one cache line from each.
  const simd::Prefetch first{
      .address = reinterpret_cast<uintptr_t>(share.start),
      .step_bytes = share.rows > 1 ? float_bytes(share.row_step) : divide_up(share_bytes, gemm.depth),
      .tile_bytes = share_bytes};
  simd::multiply_tile_column(gemm, tiles, first);
}

}  // namespace

Upcoming Upcoming::part(int64_t index, int64_t parts) const {
  Upcoming share = row_step <= row_floats ? contiguous(start, rows * row_floats) : *this;
  share.row_floats = divide_up(share.row_floats, parts);
  share.start += index * share.row_floats;
  return share;
}

void multiply_panel(const PanelProduct& gemm, std::initializer_list<Upcoming> upcoming) {
  const int64_t tiles = simd::RowTiles(gemm.rows).count;
  // Whatever a hint says, each tile must run exactly once.
  const auto size_of = [](const Upcoming& each) { return std::max<int64_t>(each.rows * each.row_floats, 0); };
  int64_t floats = 0;
  for (const Upcoming& each : upcoming) {
    floats += size_of(each);
  }
  if (floats == 0) {
    // It names B, since each prefetch of an unmapped address costs a page walk.
    simd::multiply_tile_column(gemm, {0, tiles}, {.address = reinterpret_cast<uintptr_t>(gemm.b)});
    return;
  }
  // The tiles are dealt out in proportion, so that all come in at one rate.
  Range turn;
  int64_t dealt = 0;
  for (const Upcoming& each : upcoming) {
    dealt += size_of(each);
    turn = {turn.end, dealt == floats ? tiles : divide_up(tiles * dealt, floats)};
    multiply_tiles(gemm, turn, each);
  }
}

int64_t padded_row(int64_t floats) {
  return (divide_up(floats, simd::kLongestVector) | 1) * simd::kLongestVector;
}

}  // namespace cnnbench::engines::cpu
