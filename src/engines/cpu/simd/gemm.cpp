#include "engines/cpu/simd/gemm.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

int64_t panel_width() { return kPanelWidth; }

const char* instruction_set() { return hwy::TargetName(HWY_TARGET); }

bool multiplies_pairs() { return kMultipliesPairs; }

// Calls body<Vectors>(last lanes) with the fewest vectors that hold `columns`.
template <int Vectors = kTileVectors, typename Body>
HWY_INLINE void with_width(int64_t columns, const Body& body) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * kLanes) {
      with_width<Vectors - 1>(columns, body);
      return;
    }
  }
  // A masked store takes many times as long as a plain one on AMD's AVX2.
  if ((Vectors == kTileVectors || kTileVectors == 2) && columns == Vectors * kLanes) {
    body.template operator()<Vectors>(AllLanes{});
  } else {
    body.template operator()<Vectors>(FirstLanes{static_cast<size_t>(columns - (Vectors - 1) * kLanes)});
  }
}

template <bool Pairs, int Height, int Vectors, typename LastLanes>
HWY_NOINLINE HWY_FLATTEN void multiply_row(const Tile& first, Range panels, const std::array<Rows, 2>& wanted,
                                           int64_t count, LastLanes last_lanes) {
  using T = std::conditional_t<Pairs, Bf16, float>;
  Tile tile = first;
  tile.a_step = 1;
  tile.b_step = kPanelWidth;
  const int64_t a_advance = kTileRows * (first.a[1] - first.a[0]);
  const int64_t c_advance = kTileRows * first.c.pitch;
  for (int64_t down = 0; down < count; ++down) {
    tile.prefetch.address =
        first.prefetch.address + down * a_advance * sizeof(float) + panels.begin * tile.prefetch.tile_bytes;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t column = panel * kPanelWidth;
      for (const Rows& matrix : wanted) {
        if (matrix) {
          for_each_line<T, Height, Vectors>([&](int row, int64_t offset) {
            __builtin_prefetch(matrix.as<T>() + (down * kTileRows + row) * matrix.pitch + column + offset, 0,
                               2);
          });
        }
      }
      tile.b = first.b + column * tile.depth;
      multiply<Pairs, T, Height, Vectors>(tile, column, last_lanes);
      tile.prefetch.address += tile.prefetch.tile_bytes;
    }
    unrolled<Height>([&](int row) {
      tile.a[row] += a_advance;
      tile.c_offsets[row] += c_advance;
    });
  }
}

template <bool Pairs, int Height, int Vectors, typename LastLanes>
HWY_NOINLINE HWY_FLATTEN void multiply_column(const PanelProduct& given, Range tiles,
                                              const Prefetch& prefetch, LastLanes last_lanes) {
  const PanelProduct product = given;  // a vector store may alias anything behind a reference
  const RowTiles rows(product.rows);
  const Rows c = Rows::of(product.c, product.c_step);
  Tile tile{.depth = product.depth,
            .a_step = product.a.column_step,
            .b = product.b,
            .b_step = product.b_step,
            .c = c,
            .epilogue = {.addend = product.accumulate ? c : Rows()},
            .prefetch = prefetch};
  for (int64_t index = tiles.begin; index < tiles.end; ++index) {
    const int64_t top = rows.top(index);
    const int64_t last = rows.top(index + 1) - 1;
    HWY_UNROLL(6)
    for (int i = 0; i < Height; ++i) {
      const int64_t row = std::min(top + i, last);
      tile.a[i] = product.a.from(row, 0).data;
      tile.c_offsets[i] = row * c.pitch;
    }
    multiply<Pairs, float, Height, Vectors>(tile, 0, last_lanes);
    tile.prefetch.address += tile.prefetch.tile_bytes;
  }
}

// Calls body<Pairs, Height, Vectors>(last lanes). A tile of the full height can stand in for a lower one, and
// does where its width makes it rare.
template <typename Body>
HWY_INLINE void with_form(bool pairs, bool high, int64_t columns, const Body& body) {
  with_width(columns, [&]<int Vectors, typename LastLanes>(LastLanes last_lanes) HWY_ATTR {
    const auto with_height = [&]<bool Pairs>() HWY_ATTR {
      constexpr int kLowRows =
          std::is_same_v<LastLanes, AllLanes> && Vectors == kTileVectors ? kTileRows - 1 : kTileRows;
      if (high) {
        body.template operator()<Pairs, kTileRows, Vectors>(last_lanes);
      } else {
        body.template operator()<Pairs, kLowRows, Vectors>(last_lanes);
      }
    };
    if (pairs) {
      with_height.template operator()<kMultipliesPairs>();
    } else {
      with_height.template operator()<false>();
    }
  });
}

void multiply_tile_row(const Tile& tile, const std::array<Rows, 2>& wanted, int64_t count) {
  const auto run = [&](Range panels, int64_t columns) HWY_ATTR {
    with_form(tile.pairs, tile.rows == kTileRows, columns,
              [&]<bool Pairs, int Height, int Vectors>(auto last_lanes) HWY_ATTR {
                multiply_row<Pairs, Height, Vectors>(tile, panels, wanted, count, last_lanes);
              });
  };
  const int64_t whole = tile.columns / kPanelWidth;
  if (whole > 0) {
    run({0, whole}, kPanelWidth);
  }
  if (const int64_t rest = tile.columns % kPanelWidth; rest > 0) {
    run({whole, whole + 1}, rest);
  }
}

void multiply_tile_column(const PanelProduct& product, Range tiles, const Prefetch& first) {
  const int64_t middle = std::clamp(RowTiles(product.rows).high, tiles.begin, tiles.end);
  Prefetch prefetch = first;
  for (const bool high : {true, false}) {
    const Range part = high ? Range{tiles.begin, middle} : Range{middle, tiles.end};
    if (part.size() > 0) {
      with_form(product.pairs, high, product.columns,
                [&]<bool Pairs, int Height, int Vectors>(auto last_lanes) HWY_ATTR {
                  multiply_column<Pairs, Height, Vectors>(product, part, prefetch, last_lanes);
                });
      prefetch.address += part.size() * prefetch.tile_bytes;
    }
  }
}

HWY_FLATTEN void pair_rows(Rows source, int64_t rows, int64_t count, Rows pairs) {
  constexpr hn::RebindToUnsigned<Floats> kWords;
  with_type_of(source, [=]<typename T>(Stored<T> typed) HWY_ATTR {
    for (int64_t row = 0; row < rows; row += 2) {
      for_each_vector(count, [=](int64_t i, auto lanes) HWY_ATTR {
        const auto upper_half = [=](int64_t from) HWY_ATTR {
          const Vector value = lanes.load(typed(source).at(from, i));
          return hn::BitCast(kWords, std::is_same_v<T, Bf16> ? value : rounded_to_bf16(value));
        };
        const auto both = hn::Or(hn::ShiftRight<16>(upper_half(row)),
                                 row + 1 < rows ? upper_half(row + 1) : hn::Zero(kWords));
        hn::StoreU(hn::BitCast(kFloats, both), kFloats, pairs.as<float>() + row / 2 * pairs.pitch + i);
      });
    }
  });
}

HWY_FLATTEN void gather_patches(const Window window, Rows x, Range pixels, Rows patches) {
  const auto& [rows, columns] = window;
  const int64_t width = columns.output();
  const int64_t line_floats = columns.size * x.pitch;
  const int64_t x_line = columns.input * x.pitch;
  float* patch = patches.as<float>();
  for (int64_t line = pixels.begin / width; line * width < pixels.end; ++line) {
    const int64_t row = line % rows.output();
    const Range down = rows.taps(row);
    const float* corner = x.as<float>() + (line / rows.output() * rows.input + rows.start(row)) * x_line;
    for (int64_t column = std::max<int64_t>(pixels.begin - line * width, 0),
                 end = std::min(width, pixels.end - line * width);
         column < end; ++column, patch += patches.pitch) {
      const int64_t start = columns.start(column) * x.pitch;
      // Whole vectors may be copied as long as they stay inside the image's line.
      if (down.size() == rows.size && start >= 0 && start + round_up(line_floats, kLanes) <= x_line) {
        for (int64_t i = 0; i < rows.size; ++i) {
          __builtin_prefetch(corner + (i + rows.stride) * x_line + start);
          for (int64_t j = 0; j < line_floats; j += kLanes) {
            AllLanes::store(AllLanes::load(corner + i * x_line + start + j), patch + i * line_floats + j);
          }
        }
        continue;
      }
      const Range real{std::max<int64_t>(-start, 0), std::min(line_floats, x_line - start)};
      std::fill_n(patch, rows.size * line_floats, 0);
      for (int64_t i = down.begin; i < down.end; ++i) {
        std::copy_n(corner + i * x_line + start + real.begin, real.size(),
                    patch + i * line_floats + real.begin);
      }
    }
  }
}

// Copies 4x4 floats whose rows lie next to each other into a panel.
HWY_INLINE void turn_square(Strided source, float* panel) {
  constexpr hn::Full128<float> kFour;
  constexpr hn::Full128<uint64_t> kTwo;
  const auto column = [&](int64_t index) HWY_ATTR { return hn::LoadU(kFour, source.from(0, index).data); };
  const auto store_rows = [&](auto left, auto right, float* rows) HWY_ATTR {
    const auto lefts = hn::BitCast(kTwo, left);
    const auto rights = hn::BitCast(kTwo, right);
    hn::StoreU(hn::BitCast(kFour, hn::InterleaveLower(kTwo, lefts, rights)), kFour, rows);
    hn::StoreU(hn::BitCast(kFour, hn::InterleaveUpper(kTwo, lefts, rights)), kFour, rows + kPanelWidth);
  };
  const auto a = column(0);
  const auto b = column(1);
  const auto c = column(2);
  const auto d = column(3);
  store_rows(hn::InterleaveLower(kFour, a, b), hn::InterleaveLower(kFour, c, d), panel);
  store_rows(hn::InterleaveUpper(kFour, a, b), hn::InterleaveUpper(kFour, c, d), panel + 2 * kPanelWidth);
}

HWY_FLATTEN void pack_panel(Strided source, int64_t depth, int64_t columns, float* panel) {
  const auto copy_rows = [=](int64_t count) HWY_ATTR {
    for (int64_t k = 0; k < depth; ++k) {
      for_each_vector(count, [=](int64_t column, auto lanes) HWY_ATTR {
        lanes.store(lanes.load(source.data + k * source.row_step + column), panel + k * kPanelWidth + column);
      });
    }
  };
  if (columns == kPanelWidth && source.column_step == 1) {
    copy_rows(kPanelWidth);  // a constant, so unrolled
    return;
  }
  if (columns < kPanelWidth) {
    std::fill_n(panel, depth * kPanelWidth, 0);
  }
  if (source.column_step == 1) {
    copy_rows(columns);
    return;
  }
  // Squares of 4 are turned in registers. A cache line of the source at a time: its lines are far apart, and
  // evict one another.
  constexpr int64_t kLineFloats = 16;
  const int64_t square_columns = source.row_step == 1 ? columns / 4 * 4 : 0;
  const int64_t square_depth = depth / 4 * 4;
  for (int64_t first = 0; first < depth; first += kLineFloats) {
    const int64_t last = std::min(first + kLineFloats, depth);
    for (int64_t column = 0; column < square_columns; column += 4) {
      for (int64_t k = first; k < std::min(last, square_depth); k += 4) {
        turn_square(source.from(k, column), panel + k * kPanelWidth + column);
      }
    }
    for (int64_t column = last > square_depth ? 0 : square_columns; column < columns; ++column) {
      for (int64_t k = first; k < last; ++k) {
        panel[k * kPanelWidth + column] = *source.from(k, column).data;
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(panel_width);
HWY_EXPORT(instruction_set);
HWY_EXPORT(multiply_tile_row);
HWY_EXPORT(multiply_tile_column);
HWY_EXPORT(pack_panel);
HWY_EXPORT(multiplies_pairs);
HWY_EXPORT(pair_rows);
HWY_EXPORT(gather_patches);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

void multiply_tile_row(const Tile& tile, const std::array<Rows, 2>& wanted, int64_t count) {
  HWY_DYNAMIC_DISPATCH(multiply_tile_row)(tile, wanted, count);
}

void multiply_tile_column(const PanelProduct& product, Range tiles, const Prefetch& prefetch) {
  HWY_DYNAMIC_DISPATCH(multiply_tile_column)(product, tiles, prefetch);
}

void pack_panel(Strided source, int64_t depth, int64_t columns, float* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(source, depth, columns, panel);
}

void gather_patches(const Window& window, Rows x, Range pixels, Rows patches) {
  HWY_DYNAMIC_DISPATCH(gather_patches)(window, x, pixels, patches);
}

bool multiplies_pairs() { return HWY_DYNAMIC_DISPATCH(multiplies_pairs)(); }

void pair_rows(Rows source, int64_t rows, int64_t count, Rows pairs) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(source, rows, count, pairs);
}

}  // namespace cnnbench::engines::simd
#endif
