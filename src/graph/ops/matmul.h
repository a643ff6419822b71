#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ops/formulas.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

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

// (a[B..., rows, depth], b[B..., depth, columns]) -> a MatMul for each index of the leading axes
struct BatchMatMul {
  static constexpr std::string_view kName = "batch_matmul";
  static constexpr Traits kTraits{.mixes_precisions = true, .fp32_output = true};
  MatMul each;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs) const;
  Contraction contraction(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

}  // namespace cnnbench::graph
