#pragma once

#include <cstddef>
#include <span>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace cnnbench {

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

}  // namespace cnnbench
