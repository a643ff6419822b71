#include <algorithm>

#include "engines/reference/ops.h"

namespace cnnbench::reference {

void run(const Update& op, const Call& call) {
  const Optimizer& optimizer = op.optimizer;
  const double rate = *call.in(2);
  const double loss_scale = *call.in(3);
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    float& weight = call.variable(0)[i];
    double step = call.in(1)[i] / loss_scale + double{optimizer.weight_decay} * weight;
    if (optimizer.clip) {
      step = std::clamp<double>(step, -*optimizer.clip, *optimizer.clip);
    }
    if (optimizer.kind == OptimizerKind::kMomentum) {
      float& velocity = call.variable(4)[i];
      velocity = static_cast<float>(double{optimizer.momentum} * velocity + step);
      step += double{optimizer.momentum} * velocity;
    }
    weight = static_cast<float>(weight - rate * step);
  }
}

}  // namespace cnnbench::reference
