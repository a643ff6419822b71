#pragma once

#include <cstdint>
#include <string_view>

#include "graph/data_format.h"
#include "graph/ops/rules.h"

namespace cnnbench {

// (a, b) -> a * b, which is [rows, depth] * [depth, columns] after the transposes
struct MatMul {
  static constexpr std::string_view kName = "matmul";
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

// (x[N, H, W, C]) -> y[N, H * W * C], each row in the order of `format`
struct Flatten {
  static constexpr std::string_view kName = "flatten";
  DataFormat format = DataFormat::kNhwc;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// The inverse of Flatten, and so its gradient.
struct Unflatten {
  static constexpr std::string_view kName = "unflatten";
  DataFormat format = DataFormat::kNhwc;
  Shape images;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench
