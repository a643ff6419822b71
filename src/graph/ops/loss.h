#pragma once

#include <string_view>

#include "graph/ops/rules.h"

namespace cnnbench {

// (logits[N, classes], labels[N]) -> the mean loss, a scalar. The feeder keeps labels in [0, classes).
struct SoftmaxCrossEntropy {
  static constexpr std::string_view kName = "softmax_cross_entropy";

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (logits, labels, dloss) -> dlogits
struct SoftmaxCrossEntropyGradient {
  static constexpr std::string_view kName = "softmax_cross_entropy_gradient";

  static Types infer(const Types& inputs);
};

// (w...) -> weight_decay * sum(w^2) / 2, a scalar. It is only ever reported: Update adds its gradient.
struct L2Penalty {
  static constexpr std::string_view kName = "l2_penalty";
  float weight_decay = 0;

  static Types infer(const Types& inputs);
};

}  // namespace cnnbench
