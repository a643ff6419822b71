#pragma once

#include <cstdint>
#include <string_view>

#include "base/random.h"
#include "graph/ops/rules.h"
#include "graph/optimizer.h"

namespace cnnbench::graph {

// (x, seed) -> x / keep where an element is kept, else 0. The seed, int32[2], is any number and the global
// step. It decides which are kept; so no mask is stored, the gradient is the same op, and all engines agree.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  static constexpr Traits kTraits{};
  float keep = 1;
  bool whole_examples = false;  // one draw for each example, not for each element
  int64_t ramp_steps = 0;       // over this many steps, the share kept falls from 1 to `keep`
  uint64_t layer = 0;           // tells apart the layers that share a seed

  struct Mask {
    Random random;
    float keep;

    // For the element or example with this number.
    float factor(int64_t draw) const { return random.fork(draw).uniform() < keep ? 1 / keep : 0; }
  };

  static TensorType seed_type() { return {Shape{2}, ElementType::kInt32}; }
  Mask mask(const int32_t* seed) const;
  int64_t elements_per_draw(const Shape& x) const { return whole_examples ? x.elements() / x[0] : 1; }

  Types infer(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (logits[S..., classes], labels[S...]) -> the mean loss over all rows, a scalar. The feeder keeps labels in
// [-1, classes). A row whose label is -1 has a loss of 0.
struct SoftmaxCrossEntropy {
  static constexpr std::string_view kName = "softmax_cross_entropy";
  static constexpr Traits kTraits{.outside_layers = true};
  float smoothing = 0;  // the share of the target that is spread evenly over all classes, the label's too

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// (logits, labels, dloss) -> dlogits
struct SoftmaxCrossEntropyGradient {
  static constexpr std::string_view kName = "softmax_cross_entropy_gradient";
  static constexpr Traits kTraits{.outside_layers = true};
  float smoothing = 0;

  static Types infer(const Types& inputs);
};

// (w...) -> weight_decay * sum(w^2) / 2, a scalar. It is only ever reported: Update adds its gradient.
struct L2Penalty {
  static constexpr std::string_view kName = "l2_penalty";
  static constexpr Traits kTraits{.fp32_inputs = true, .outside_layers = true};
  float weight_decay = 0;

  static Types infer(const Types& inputs);
};

// (variable, gradient, learning_rate, loss_scale, slots...) -> (): divides the gradient by the loss scale,
// adds the decay, clips, and takes the optimizer's step, all in one pass over the variable. Under Adam and
// AdamW the learning rate is the output of AdamRate.
struct Update {
  static constexpr std::string_view kName = "update";
  static constexpr Traits kTraits{.fp32_inputs = true, .writes_variables = true, .consumes_gradient = true};
  Optimizer optimizer;

  Types infer(const Types& inputs) const;
};

// (learning_rate, beta1_power, beta2_power) -> the learning rate with Adam's bias correction. Each power
// begins as its beta, and is then multiplied by it.
struct AdamRate {
  // The elements of the output. Only AdamW's has all three; Adam's is a scalar.
  static constexpr int kCorrectedRate = 0;
  static constexpr int kPlainRate = 1;
  static constexpr int kEpsilonFactor = 2;  // sqrt(1 - beta2_power)

  static constexpr std::string_view kName = "adam_rate";
  static constexpr Traits kTraits{.writes_variables = true, .outside_layers = true};
  float beta1 = 0;
  float beta2 = 0;
  bool for_adamw = false;

  void advance(float rate, float& beta1_power, float& beta2_power, float* output) const;
  Types infer(const Types& inputs) const;
};

// (sum, gradient, keep) -> (): the variable `sum` becomes the gradient, plus itself unless the scalar `keep`
// is 0
struct Accumulate {
  static constexpr std::string_view kName = "accumulate";
  static constexpr Traits kTraits{.fp32_inputs = true, .writes_variables = true, .consumes_gradient = true};

  static Types infer(const Types& inputs);
};

// (x...) -> a scalar that is 0 if every element is finite, and else NaN
struct CheckFinite {
  static constexpr std::string_view kName = "check_finite";
  static constexpr Traits kTraits{.fp32_inputs = true, .outside_layers = true};

  static Types infer(const Types& inputs);
};

}  // namespace cnnbench::graph
