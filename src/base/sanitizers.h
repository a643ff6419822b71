#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace cnnbench::inline base {

// The address sanitizer knows only the heap and the stack. With these two it also reports an access to
// memory that we lay out ourselves. In any other build they do nothing.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kAddressSanitizer = true;
inline void poison(std::span<const std::byte> memory) {
  ASAN_POISON_MEMORY_REGION(memory.data(), memory.size());
}
inline void unpoison(std::span<const std::byte> memory) {
  ASAN_UNPOISON_MEMORY_REGION(memory.data(), memory.size());
}
#else
constexpr bool kAddressSanitizer = false;
inline void poison(std::span<const std::byte> /*memory*/) {}
inline void unpoison(std::span<const std::byte> /*memory*/) {}
#endif

#ifdef __SANITIZE_THREAD__
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = kAddressSanitizer;
#endif

// For a loop over one run of memory in which the sanitizers would spend most of the tests' time. Its caller
// shows them the run with check_ends().
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CNNBENCH_UNSANITIZED [[gnu::noinline, gnu::no_sanitize("address", "thread", "undefined")]]
#else
#define CNNBENCH_UNSANITIZED
#endif

inline void check_ends(const float* run, int64_t count) {
  if (kSanitized && count > 0) {
    const volatile float* const values = run;
    [[maybe_unused]] const float sum = values[0] + values[count - 1];
  }
}

}  // namespace cnnbench::inline base
