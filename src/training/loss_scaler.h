#pragma once

#include <algorithm>
#include <cstdint>

namespace cnnbench {

// The factor that keeps small gradients from vanishing in 16 bits.
struct LossScaler {
  float scale = 1;
  int64_t clean_steps = 0;  // in a row, since the scale last changed

  // For automatic scaling: halves after an overflow, and doubles after `growth_steps` without one.
  void adjust(bool overflowed, int64_t growth_steps) {
    constexpr float kLimit = 0x1p64F;  // a scale of 0 or infinity could never recover
    if (overflowed || ++clean_steps >= growth_steps) {
      scale = std::clamp(overflowed ? scale / 2 : scale * 2, 1 / kLimit, kLimit);
      clean_steps = 0;
    }
  }
};

}  // namespace cnnbench
