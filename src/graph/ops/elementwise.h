#pragma once

#include <limits>
#include <string_view>

#include "graph/ops/rules.h"

namespace cnnbench::graph {

// () -> a tensor with `value` everywhere
struct Fill {
  static constexpr std::string_view kName = "fill";
  static constexpr Traits kTraits{};
  Shape shape;
  float value = 0;

  Types infer(const Types& inputs) const;
};

// (x) -> x. Passes add it where a tensor has to change its Storage.
struct Copy {
  static constexpr std::string_view kName = "copy";
  static constexpr Traits kTraits{.takes_views = true};

  static Types infer(const Types& inputs);
};

// (a, b) -> a + b, without broadcasting
struct Add {
  static constexpr std::string_view kName = "add";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (x, bias[C]) -> x + bias
struct BiasAdd {
  static constexpr std::string_view kName = "bias_add";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (x) -> the sum of each channel, [C]
struct SumRows {
  static constexpr std::string_view kName = "sum_rows";
  static constexpr Traits kTraits{.takes_views = true};

  static Types infer(const Types& inputs);
};

// (x) -> x clamped to [0, cap]. A NaN stays one, so that a network that has diverged cannot look healthy.
struct Relu {
  static constexpr std::string_view kName = "relu";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  float cap = std::numeric_limits<float>::infinity();

  static Types infer(const Types& inputs) { return Copy::infer(inputs); }
  void gradient(Backward& backward) const;
};

// (dy, y) -> dy where 0 < y < cap, else 0
struct ReluGradient {
  static constexpr std::string_view kName = "relu_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  Relu relu;

  static Types infer(const Types& inputs) { return Add::infer(inputs); }
};

}  // namespace cnnbench::graph
