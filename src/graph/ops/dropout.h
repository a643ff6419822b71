#pragma once

#include <cstdint>
#include <string_view>

#include "base/random.h"
#include "graph/ops/rules.h"

namespace cnnbench {

// (x, seed) -> x / keep where an element is kept, else 0. The seed, int32[2], is any number and the global
// step. It decides which are kept; so no mask is stored, the gradient is the same op, and all engines agree.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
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

}  // namespace cnnbench
