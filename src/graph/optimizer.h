#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cnnbench::graph {

// For a gradient g and a learning rate r. The capitals are slots, in their order.
enum class OptimizerKind : uint8_t {
  kSgd,       // w -= r*g
  kMomentum,  // A = momentum*A + g; w -= r*(g + momentum*A), which is Nesterov's form
  kRmsProp,   // Q = square_decay*Q + (1 - square_decay)*g^2; P = momentum*P + r*g/sqrt(Q + epsilon); w -= P
  kAdam,  // M = momentum*M + (1 - momentum)*g; V as Q above; w -= r*M/(sqrt(V) + epsilon), r from AdamRate
  // PyTorch's AdamW: Adam with epsilon times sqrt(1 - beta2^t). First, w -= decoupled_decay * w times the
  // rate without its correction.
  kAdamW,
};

constexpr std::array kOptimizerKinds = {OptimizerKind::kSgd, OptimizerKind::kMomentum,
                                        OptimizerKind::kRmsProp, OptimizerKind::kAdam, OptimizerKind::kAdamW};

constexpr bool is_adam(OptimizerKind kind) {
  return kind == OptimizerKind::kAdam || kind == OptimizerKind::kAdamW;
}

struct Optimizer {
  OptimizerKind kind = OptimizerKind::kSgd;
  float momentum = 0.9F;      // Adam's beta1
  float square_decay = 0.9F;  // Adam's beta2
  float epsilon = 1;
  float weight_decay = 0;     // adds weight_decay * w to the gradient of each decayed variable
  std::optional<float> clip;  // then clamps each element to [-clip, clip]
  float decoupled_decay = 0;  // only AdamW's; it never enters a gradient or the loss
  bool bf16_weights = false;  // the new weight is rounded to bf16
};

// An optimizer's state for one variable, kept in a variable named "VARIABLE/SLOT".
struct Slot {
  std::string_view name;
  float initial_value = 0;
};

inline std::vector<Slot> slots_of(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kMomentum:
      return {{.name = "Momentum"}};
    case OptimizerKind::kRmsProp:
      return {{.name = "RMSProp", .initial_value = 1}, {.name = "RMSProp_1"}};
    case OptimizerKind::kAdam:
    case OptimizerKind::kAdamW:
      return {{.name = "Adam"}, {.name = "Adam_1"}};
    case OptimizerKind::kSgd:
      break;
  }
  return {};
}

// Adam's two scalars, under TensorFlow's names for them.
constexpr const char* kAdamBeta1Power = "append_apply_gradient_ops/beta1_power";
constexpr const char* kAdamBeta2Power = "append_apply_gradient_ops/beta2_power";

}  // namespace cnnbench::graph
