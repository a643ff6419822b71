#pragma once

#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"
#include "graph/ops/rules.h"

namespace cnnbench {

// (x...) -> their channels side by side
struct Concat {
  static constexpr std::string_view kName = "concat";

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (x) -> some of its channels
struct SliceChannels {
  static constexpr std::string_view kName = "slice_channels";
  Range channels;

  Types infer(const Types& inputs) const;
};

// (x) -> x / (1 + alpha * the sum of x^2 over the channels within `radius`)^0.75
struct LocalResponseNorm {
  static constexpr std::string_view kName = "local_response_norm";
  int64_t radius = 0;
  float alpha = 0;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// (dy, x) -> dx
struct LocalResponseNormGradient {
  static constexpr std::string_view kName = "local_response_norm_gradient";
  LocalResponseNorm norm;

  static Types infer(const Types& inputs);
};

}  // namespace cnnbench
