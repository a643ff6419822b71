#pragma once

#include <cstdint>
#include <optional>

namespace cnnbench {

enum class OptimizerKind : uint8_t { kSgd, kMomentum };

struct Optimizer {
  OptimizerKind kind = OptimizerKind::kSgd;
  float momentum = 0.9F;      // Nesterov's form
  float weight_decay = 0;     // adds weight_decay * w to the gradient of each decayed variable
  std::optional<float> clip;  // then clamps each element to [-clip, clip]
};

}  // namespace cnnbench
