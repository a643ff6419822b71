#pragma once

#include <cmath>
#include <cstddef>
#include <span>

namespace cnnbench {

// The length of the difference over that of `expected`. A NaN in either gives a NaN.
inline double relative_error(std::span<const float> got, std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{got[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace cnnbench
