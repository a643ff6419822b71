#include "engines/cpu/simd/pooling.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<int32_t, Floats> kIntegers;
constexpr hn::Rebind<uint8_t, Floats> kBytes;

void max_pool_row(const Window window, int64_t channels, int64_t row, const float* x, float* y,
                  uint8_t* winners) {
  const int64_t columns = window.columns.output();
  const Range down = window.rows.taps(row);
  for (int64_t column = 0; column < columns; ++column) {
    const Range across = window.columns.taps(column);
    const int64_t corner = window.rows.start(row) * window.columns.input + window.columns.start(column);
    const int64_t output = (row * columns + column) * channels;
    for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      Vector best = hn::Neg(hn::Inf(kFloats));
      auto winner = hn::Set(kIntegers, static_cast<int32_t>(down.begin * window.columns.size + across.begin));
      for (int64_t i = down.begin; i < down.end; ++i) {
        for (int64_t j = across.begin; j < across.end; ++j) {
          const Vector cell = lanes.load(x + (corner + i * window.columns.input + j) * channels + channel);
          const auto wins = hn::Or(hn::Gt(cell, best), hn::IsNaN(cell));
          const auto tap = hn::Set(kIntegers, static_cast<int32_t>(i * window.columns.size + j));
          best = hn::IfThenElse(wins, cell, best);
          winner = hn::IfThenElse(hn::RebindMask(kIntegers, wins), tap, winner);
        }
      }
      lanes.store(best, y + output + channel);
      lanes.store(hn::DemoteTo(kBytes, winner), winners + output + channel);
    });
  }
}

void max_pool_gradient_row(const Window window, int64_t channels, int64_t row, const float* dy,
                           const uint8_t* winners, float* dx) {
  const int64_t rows = window.rows.output();
  const int64_t columns = window.columns.output();
  float* line = dx + row * window.columns.input * channels;
  std::fill_n(line, window.columns.input * channels, 0);
  for (int64_t i = 0; i < window.rows.size; ++i) {
    // The windows whose tap row i lies on this row, if there are any.
    const int64_t travel = row + window.rows.pad_before - i;
    if (travel < 0 || travel % window.rows.stride != 0 || travel / window.rows.stride >= rows) {
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      const Range across = window.columns.taps(column);
      const int64_t output = (travel / window.rows.stride * columns + column) * channels;
      for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        const Vector gradient = lanes.load(dy + output + channel);
        const auto winner = hn::PromoteTo(kIntegers, lanes.load(winners + output + channel));
        for (int64_t j = across.begin; j < across.end; ++j) {
          const auto won =
              hn::Eq(winner, hn::Set(kIntegers, static_cast<int32_t>(i * window.columns.size + j)));
          float* cell = line + (window.columns.start(column) + j) * channels + channel;
          lanes.store(hn::Add(lanes.load(cell), hn::IfThenElseZero(hn::RebindMask(kFloats, won), gradient)),
                      cell);
        }
      });
    }
  }
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(max_pool_row);
HWY_EXPORT(max_pool_gradient_row);

void max_pool_row(const Window& window, int64_t channels, int64_t row, const float* x, float* y,
                  uint8_t* winners) {
  HWY_DYNAMIC_DISPATCH(max_pool_row)(window, channels, row, x, y, winners);
}

void max_pool_gradient_row(const Window& window, int64_t channels, int64_t row, const float* dy,
                           const uint8_t* winners, float* dx) {
  HWY_DYNAMIC_DISPATCH(max_pool_gradient_row)(window, channels, row, dy, winners, dx);
}

}  // namespace cnnbench::simd
#endif
