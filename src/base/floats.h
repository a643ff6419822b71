#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace cnnbench::inline base {

// The nearest value that bf16, the upper half of a float, can hold. A tie goes to the even one.
inline float round_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? value : std::bit_cast<float>((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
}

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

// While it lives, the calling thread takes denormal numbers as zero. On many x86 CPUs each one costs a
// hundred cycles, so the speed would otherwise depend on how small the gradients have become. Elsewhere it
// does nothing.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(control()) { set_control(saved_ | kFlushBits); }
  ~FlushDenormals() { set_control(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;  // MXCSR: results, and operands
  static uint64_t control() { return _mm_getcsr(); }
  static void set_control(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t control() { return 0; }
  static void set_control(uint64_t /*bits*/) {}
#endif

  uint64_t saved_;
};

}  // namespace cnnbench::inline base
