#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace cnnbench {

// The nearest value that bf16, the upper half of a float, can hold. A tie goes to the even one.
inline float round_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? value : std::bit_cast<float>((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
}

}  // namespace cnnbench
