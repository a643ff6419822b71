#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace cnnbench {

// Counts values for TensorBoard. A bucket holds the floats that share their sign, their exponent and the
// first three bits of their fraction, so it is about a tenth as wide as its values, and finding it takes no
// search.
class Histogram {
 public:
  Histogram();

  void add(float value);  // leaves out what is not finite
  bool empty() const { return smallest_ > largest_; }

  std::string serialize() const;  // as a HistogramProto

 private:
  std::vector<int64_t> counts_;  // in order of value
  float smallest_ = std::numeric_limits<float>::max();
  float largest_ = std::numeric_limits<float>::lowest();
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

}  // namespace cnnbench
