#pragma once

#include <cstdint>
#include <span>

#include "base/sanitizers.h"

// The innermost loops of convolutions and matrix products.

namespace cnnbench::reference {
namespace unchecked {

CNNBENCH_UNSANITIZED inline void add_multiple(double* sums, double factor, const float* values,
                                              int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += factor * values[i];
  }
}

CNNBENCH_UNSANITIZED inline double dot(const float* a, const float* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += double{a[i]} * b[i];
  }
  return sum;
}

}  // namespace unchecked

inline void add_multiple(std::span<double> sums, double factor, const float* values) {
  check_ends(values, std::ssize(sums));
  unchecked::add_multiple(sums.data(), factor, values, std::ssize(sums));
}

inline double dot(const float* a, const float* b, int64_t count) {
  check_ends(a, count);
  check_ends(b, count);
  return unchecked::dot(a, b, count);
}

}  // namespace cnnbench::reference
