#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace cnnbench::inline base {

// SplitMix64. The distributions are our own because those of <random> differ between standard
// libraries, and a seed must mean the same run everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // A generator that depends only on this one's state and the key, which it leaves unchanged. Giving
  // each piece of work its own makes results independent of which thread runs it, and when.
  Random fork(uint64_t key) const;
  Random fork(std::string_view key) const;

  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  // In [0, bound), for bound >= 1. The bias of the remainder is below bound / 2^64.
  int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(bound)); }

  float uniform(float low = 0, float high = 1) {
    return low + (high - low) * (static_cast<float>(bits() >> 40) * 0x1p-24F);
  }

  // Normal values, redrawn beyond two deviations. What is left has 0.8796 of `deviation`.
  void fill_truncated_normal(std::span<float> values, float mean, float deviation);

 private:
  uint64_t state_;
};

}  // namespace cnnbench::inline base
