#include "engines/cpu/simd/strassen.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/strassen.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// Calls body(row, column, upper, lower) for each vector of the left quarters. The last two are its offsets
// in the upper one and in the lower.
template <typename Body>
HWY_INLINE void for_each_place(const Quartered quartered, const Body& body) {
  for (int64_t row = 0; 2 * row < std::ssize(quartered.rows); ++row) {
    const int64_t upper = quartered.rows[2 * row] * quartered.matrix.pitch;
    const int64_t lower = quartered.rows[2 * row + 1] * quartered.matrix.pitch;
    for (int64_t panel = 0; panel < quartered.columns; panel += kPanelWidth) {
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kTileVectors; ++v) {
        const int64_t column = panel + v * kLanes;
        body(row, column, upper + column, lower + column);
      }
    }
  }
}

template <Factor Which>
HWY_FLATTEN void split(const Quartered& source, const Sevenfold sums) {
  const float* left = source.matrix.as<float>();
  const float* right = left + source.right;
  for_each_place(source, [=](int64_t row, int64_t column, int64_t upper, int64_t lower) HWY_ATTR {
    constexpr bool kTurned = Which == Factor::kTransposedA;
    const Vector q11 = AllLanes::load(left + upper);
    const Vector q12 = AllLanes::load(kTurned ? left + lower : right + upper);
    const Vector q21 = AllLanes::load(kTurned ? right + upper : left + lower);
    const Vector q22 = AllLanes::load(right + lower);
    float* to = sums.data + row * sums.pitch + column;
    const auto put = [&](Vector of_a, Vector of_b) HWY_ATTR {
      AllLanes::store(Which == Factor::kB ? of_b : of_a, to);
      to += sums.step;
    };
    put(hn::Add(q11, q22), hn::Add(q11, q22));
    put(hn::Add(q21, q22), q11);
    put(q11, hn::Sub(q12, q22));
    put(q22, hn::Sub(q21, q11));
    put(hn::Add(q11, q12), q22);
    put(hn::Sub(q21, q11), hn::Add(q11, q12));
    put(hn::Sub(q12, q22), hn::Add(q21, q22));
  });
}

void split_quarters(Factor factor, const Quartered& source, const Sevenfold& sums) {
  switch (factor) {
    case Factor::kA:
      split<Factor::kA>(source, sums);
      break;
    case Factor::kTransposedA:
      split<Factor::kTransposedA>(source, sums);
      break;
    case Factor::kB:
      split<Factor::kB>(source, sums);
      break;
  }
}

template <typename Finish>
HWY_INLINE void join(const Sevenfold products, const Quartered& c, const Finish& finish) {
  float* const result = c.matrix.as<float>();
  const int64_t right = c.right;
  for_each_place(c, [&](int64_t row, int64_t column, int64_t upper, int64_t lower) HWY_ATTR {
    const auto product = [&](int64_t index) HWY_ATTR {
      return AllLanes::load(products.data + index * products.step + row * products.pitch + column);
    };
    const auto put = [&](Vector sum, int64_t offset, int64_t side) HWY_ATTR {
      AllLanes::store(finish(sum, offset + side, column + side), result + offset + side);
    };
    const Vector q11 = hn::Add(hn::Add(product(0), product(3)), hn::Sub(product(6), product(4)));
    const Vector q12 = hn::Add(product(2), product(4));
    const Vector q21 = hn::Add(product(1), product(3));
    const Vector q22 = hn::Add(hn::Sub(product(0), product(1)), hn::Add(product(2), product(5)));
    put(q11, upper, 0);
    put(q12, upper, right);
    put(q21, lower, 0);
    put(q22, lower, right);
  });
}

HWY_FLATTEN void join_quarters(const Sevenfold& products, const EpilogueData& given, const Quartered& c) {
  const EpilogueData epilogue = given;  // a vector store may alias anything behind a reference
  if (epilogue.shift == nullptr && !epilogue.addend && !epilogue.relu) {
    join(products, c, [](Vector y, int64_t /*element*/, int64_t /*channel*/) HWY_ATTR { return y; });
  } else {
    join(products, c, [&](Vector y, int64_t element, int64_t channel) HWY_ATTR {
      return with_epilogue(y, epilogue, element, channel, AllLanes{});
    });
  }
}

// Asks for what is wanted a few cache lines at a time: a burst of requests would stall the arithmetic.
class Fetcher {
 public:
  Fetcher(std::span<const Wanted> wanted, int64_t turns) : rest_(wanted) {
    for (const Wanted& each : wanted) {
      lines_left_ += each.start ? each.rows * divide_up(each.columns, kLineFloats) : 0;
    }
    lines_per_turn_ = divide_up(lines_left_, turns);
  }

  HWY_INLINE void take_turn() {
    const int64_t lines = std::min(lines_per_turn_, lines_left_);
    lines_left_ -= lines;
    for (int64_t line = 0; line < lines; ++line) {
      if (column_ >= now_.columns) {
        next_row();
      }
      __builtin_prefetch(now_.start.as<float>() + column_, 0, 2);
      column_ += kLineFloats;
    }
  }

 private:
  static constexpr int64_t kLineFloats = 16;

  HWY_INLINE void next_row() {
    column_ = 0;
    now_.start.data += now_.start.pitch * int64_t{sizeof(float)};
    --now_.rows;
    while (now_.rows <= 0 || now_.columns <= 0 || !now_.start) {
      now_ = rest_.front();
      rest_ = rest_.subspan(1);
    }
  }

  std::span<const Wanted> rest_;
  Wanted now_;
  int64_t column_ = 0;
  int64_t lines_left_ = 0;
  int64_t lines_per_turn_ = 0;
};

template <bool Transposed>
HWY_NOINLINE HWY_FLATTEN void multiply_all(const SevenProducts& given, std::span<const Wanted> wanted) {
  const SevenProducts products = given;
  const RowTiles rows(products.rows);
  Fetcher fetcher(wanted, kStrassenProducts * rows.count);
  const int64_t row_step = Transposed ? 1 : products.a.pitch;
  const Sevenfold fetched = Transposed ? products.a : products.b;
  const int64_t fetch_step = divide_up(fetched.pitch * int64_t{sizeof(float)}, rows.count);
  for (int64_t index = 0; index < kStrassenProducts; ++index) {
    Tile tile{.depth = products.depth,
              .a_step = Transposed ? products.a.pitch : 1,
              .b = products.b.data + index * products.b.step,
              .b_step = kPanelWidth,
              .prefetch = {.address = reinterpret_cast<uintptr_t>(fetched.data + (index + 1) * fetched.step),
                           .step_bytes = fetch_step}};
    const auto run = [&]<int Height>(int64_t top, int64_t last) HWY_ATTR {
      tile.c = Rows::of(products.c.data + index * products.c.step + top * kPanelWidth);
      tile.epilogue.addend = products.accumulate ? tile.c : Rows();
      HWY_UNROLL(6)
      for (int i = 0; i < Height; ++i) {
        const int64_t row = std::min<int64_t>(i, last);
        tile.a[i] = products.a.data + index * products.a.step + (top + row) * row_step;
        tile.c_offsets[i] = row * kPanelWidth;
      }
      fetcher.take_turn();
      multiply<false, float, Height, kTileVectors>(tile, 0, AllLanes{});
      tile.prefetch.address += fetch_step * products.depth;
    };
    for (int64_t high = 0; high < rows.high; ++high) {
      run.template operator()<kTileRows>(high * kTileRows, kTileRows - 1);
    }
    for (int64_t top = rows.high * kTileRows; top < rows.rows; top += kTileRows - 1) {
      run.template operator()<kTileRows - 1>(top, rows.rows - 1 - top);
    }
  }
}

void multiply_seven(const SevenProducts& products, std::span<const Wanted> wanted) {
  if (products.transposed_a) {
    multiply_all<true>(products, wanted);
  } else {
    multiply_all<false>(products, wanted);
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(split_quarters);
HWY_EXPORT(join_quarters);
HWY_EXPORT(multiply_seven);

void split_quarters(Factor factor, const Quartered& source, const Sevenfold& sums) {
  HWY_DYNAMIC_DISPATCH(split_quarters)(factor, source, sums);
}

void join_quarters(const Sevenfold& products, const EpilogueData& epilogue, const Quartered& c) {
  HWY_DYNAMIC_DISPATCH(join_quarters)(products, epilogue, c);
}

void multiply_seven(const SevenProducts& products, std::span<const Wanted> wanted) {
  HWY_DYNAMIC_DISPATCH(multiply_seven)(products, wanted);
}

}  // namespace cnnbench::engines::simd
#endif
