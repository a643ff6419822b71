#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/random.h"

namespace cnnbench::formats {

inline std::string random_bytes(Random& random, int64_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) {
    byte = static_cast<char>(random.bits());
  }
  return bytes;
}

// One bit flipped, or a few bytes replaced, dropped or added. `bytes` must not be empty.
inline std::string mutate(std::string bytes, Random& random) {
  const int64_t at = random.below(std::ssize(bytes));
  if (random.below(2) == 0) {
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << random.below(8)));
    return bytes;
  }
  const int64_t dropped = random.below(4);
  return bytes.replace(at, dropped, random_bytes(random, random.below(4)));
}

// Matches a function that throws a RunError whose message holds all these parts.
template <typename... Parts>
auto fails_saying(const Parts&... parts) {
  return testing::ThrowsMessage<RunError>(testing::AllOf(testing::HasSubstr(parts)...));
}

// Any exception but a RunError escapes, and fails the test.
template <typename Attempt>
bool is_refused(const Attempt& attempt) {
  try {
    attempt();
    return false;
  } catch (const RunError&) {
    return true;
  }
}

}  // namespace cnnbench::formats
