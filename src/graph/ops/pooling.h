#pragma once

#include <cstddef>
#include <string_view>

#include "graph/ops/generic.h"
#include "graph/ops/rules.h"
#include "graph/window.h"

namespace cnnbench::graph {

// (x) -> (y, winners). Padding takes no part. `winners` holds the row-major tap of each window's first
// maximum in one byte, so the gradient needs neither x nor y kept. A NaN wins.
struct MaxPool {
  static constexpr std::string_view kName = "max_pool";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  Window window;

  Types infer(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (dy, winners) -> dx
struct MaxPoolGradient {
  static constexpr std::string_view kName = "max_pool_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  Window window;

  Types infer(const Types& inputs) const;
};

// (x) -> the mean of the real cells under each window, or 0 if there are none
struct AveragePool {
  static constexpr std::string_view kName = "average_pool";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  Window window;

  Types infer(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (dy) -> dx
struct AveragePoolGradient {
  static constexpr std::string_view kName = "average_pool_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  Window window;

  Types infer(const Types& inputs) const;
};

// (x[N, H, W, C]) -> y[N, C]
struct SpatialMean {
  static constexpr std::string_view kName = "spatial_mean";
  static constexpr Traits kTraits{};

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);

  static constexpr size_t kInputs = 1;
  static auto expand(const auto& inputs) {
    const Shape x = inputs[0].shape();
    return inputs[0].then(Reduce{.kind = Reduce::Kind::kMean, .axes = {1, 2}}).then(Reshape{{x[0], x[3]}});
  }
};

// (dy) -> dx
struct SpatialMeanGradient {
  static constexpr std::string_view kName = "spatial_mean_gradient";
  static constexpr Traits kTraits{};
  Shape images;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench::graph
