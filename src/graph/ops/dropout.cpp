#include "graph/ops/dropout.h"

#include "base/format.h"
#include "graph/autodiff.h"
#include "graph/graph_error.h"

namespace cnnbench {

Dropout::Mask Dropout::mask(const int32_t* seed) const {
  const auto step = static_cast<uint32_t>(seed[1]);
  const float progress = step < ramp_steps ? static_cast<float>(step) / static_cast<float>(ramp_steps) : 1;
  return {.random = Random(static_cast<uint32_t>(seed[0])).fork(step).fork(layer),
          .keep = keep + (1 - progress) * (1 - keep)};
}

Types Dropout::infer(const Types& inputs) const {
  if (!(keep > 0 && keep <= 1)) {
    throw GraphError(formatted("the share to keep must be above 0 and at most 1, got {}", keep));
  }
  const TensorType x{expect_channels(inputs, 0)};
  expect_types(inputs, {x, seed_type()});
  return {x};
}

void Dropout::gradient(Backward& backward) const {
  backward.derive(0, *this, {backward.dy(), backward.input(1)});
}

}  // namespace cnnbench
