#include "engines/cpu/kernels.h"
#include "engines/cpu/simd/weights.h"
#include "engines/cpu/tasks.h"

namespace cnnbench::cpu {

Kernel make_kernel(const Update& op, const Context& context) {
  return {.run = [op, elements = context.input_shape(0).elements(), &pool = context.pool](const Operands& o) {
    const simd::UpdateStep step{.optimizer = op.optimizer, .rate = *o.in(2), .unscale = 1 / *o.in(3)};
    const bool has_velocity = op.optimizer.kind == OptimizerKind::kMomentum;
    pool.run_ranges(elements, kFloatsPerTask, [&](Range part) {
      simd::update_weights(step, o.in(1) + part.begin, part.size(), o.variable(0) + part.begin,
                           has_velocity ? o.variable(4) + part.begin : nullptr);
    });
  }};
}

}  // namespace cnnbench::cpu
