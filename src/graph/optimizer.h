#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cnnbench {

enum class OptimizerKind : uint8_t { kSgd, kMomentum };

struct Optimizer {
  OptimizerKind kind = OptimizerKind::kSgd;
  float momentum = 0.9F;      // Nesterov's form
  float weight_decay = 0;     // adds weight_decay * w to the gradient of each decayed variable
  std::optional<float> clip;  // then clamps each element to [-clip, clip]
};

// The optimizer's state for a variable is kept in variables named "VARIABLE/SLOT".
inline std::vector<std::string> slot_names(OptimizerKind kind) {
  if (kind == OptimizerKind::kMomentum) {
    return {"Momentum"};
  }
  return {};
}

}  // namespace cnnbench
