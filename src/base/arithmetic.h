#pragma once

#include <cstdint>

namespace cnnbench::inline base {

// Both take value >= 0 and unit > 0.
constexpr int64_t divide_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t round_up(int64_t value, int64_t unit) { return divide_up(value, unit) * unit; }

// The integers from `begin` up to, but without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

// Part `index` of [0, total) cut into `parts` pieces whose sizes differ by at most one.
constexpr Range even_part(int64_t total, int64_t parts, int64_t index) {
  return {.begin = total * index / parts, .end = total * (index + 1) / parts};
}

}  // namespace cnnbench::inline base
