#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ops/rules.h"

namespace cnnbench {

// (a, b) -> a * b, which is [rows, depth] * [depth, columns] after the transposes
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  static constexpr Traits kTraits{};
  bool transpose_a = false;
  bool transpose_b = false;

  struct Sizes {
    int64_t rows;
    int64_t depth;
    int64_t columns;
  };
  Sizes sizes(const Types& inputs) const;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

}  // namespace cnnbench
