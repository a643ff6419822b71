#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace cnnbench {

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

}  // namespace cnnbench
