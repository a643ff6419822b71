#include "input/simd/filter.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "input/simd/filter.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cnnbench::input::simd::HWY_NAMESPACE {
namespace {

// Red, green, blue and a spare lane.
using Levels = int32_t __attribute__((vector_size(16)));

constexpr int32_t kHalfLevel = 1 << (AxisFilter::kFractionBits - 1);

void round_to_bytes(const int32_t* HWY_RESTRICT sums, int64_t count, uint8_t* HWY_RESTRICT bytes) {
  for (int64_t i = 0; i < count; ++i) {
    bytes[i] = static_cast<uint8_t>(std::clamp((sums[i] + kHalfLevel) >> AxisFilter::kFractionBits, 0, 255));
  }
}

// Both arrays need room for the last pixel's spare lane.
void filter_row(const int32_t* HWY_RESTRICT row, const AxisFilter& columns, int32_t* HWY_RESTRICT sums) {
  const int32_t* weights = columns.weights.data();
  for (const Range& sources : columns.sources) {
    Levels sum = {};
    for (int64_t tap = 0; tap < sources.end - sources.begin; ++tap) {
      Levels pixel;
      std::memcpy(&pixel, row + 3 * (sources.begin + tap), sizeof(Levels));
      sum += pixel * weights[tap];
    }
    std::memcpy(sums, &sum, sizeof(Levels));
    sums += 3;
    weights += columns.most_taps;
  }
}

void add_weighted(const uint8_t* HWY_RESTRICT row, int32_t weight, int64_t count,
                  int32_t* HWY_RESTRICT sums) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += row[i] * weight;
  }
}

void widen(const uint8_t* HWY_RESTRICT bytes, Range values, int32_t* HWY_RESTRICT wide) {
  for (int64_t i = values.begin; i < values.end; ++i) {
    wide[i] = bytes[i];
  }
}

void filter(const Image& image, const AxisFilter& rows, const AxisFilter& columns, uint8_t* output) {
  const int64_t values = 3 * std::ssize(columns.sources);
  const Range used = {.begin = 3 * columns.sources.front().begin, .end = 3 * columns.sources.back().end};
  std::vector<int32_t> wide(used.end + 1);
  std::vector<int32_t> sums(values + 1);
  std::vector<uint8_t> ring(rows.most_taps * values);  // the latest rows that have had the first pass
  const auto place_of = [&](int64_t row) { return &ring[row % rows.most_taps * values]; };
  int64_t next = 0;
  const int32_t* weights = rows.weights.data();
  for (const Range& sources : rows.sources) {
    for (next = std::max(next, sources.begin); next < sources.end; ++next) {
      widen(image.row(next), used, wide.data());
      filter_row(wide.data(), columns, sums.data());
      round_to_bytes(sums.data(), values, place_of(next));
    }
    std::ranges::fill(sums, 0);
    for (int64_t row = sources.begin; row < sources.end; ++row) {
      add_weighted(place_of(row), weights[row - sources.begin], values, sums.data());
    }
    round_to_bytes(sums.data(), values, output);
    output += values;
    weights += rows.most_taps;
  }
}

}  // namespace
}  // namespace cnnbench::input::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::input::simd {

HWY_EXPORT(filter);

void filter(const Image& image, const AxisFilter& rows, const AxisFilter& columns,
            std::span<uint8_t> output) {
  HWY_DYNAMIC_DISPATCH(filter)(image, rows, columns, output.data());
}

}  // namespace cnnbench::input::simd
#endif
