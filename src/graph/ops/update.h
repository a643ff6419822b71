#pragma once

#include <string_view>

#include "graph/ops/rules.h"
#include "graph/optimizer.h"

namespace cnnbench {

// (variable, gradient, rate, loss_scale, slots...) -> (): divides the gradient by the loss scale, adds the
// decay, clips, and takes the optimizer's step, all in one pass over the variable.
struct Update {
  static constexpr std::string_view kName = "update";
  static constexpr bool kWritesVariables = true;
  Optimizer optimizer;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench
