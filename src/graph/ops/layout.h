#pragma once

#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"
#include "graph/data_format.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

// (x...) -> their channels side by side
struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (x) -> some of its channels
struct SliceChannels {
  static constexpr std::string_view kName = "slice_channels";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  Range channels;

  Types infer(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (x[N, H, W, C]) -> y[N, H * W * C], each row in the order of `format`
struct Flatten {
  static constexpr std::string_view kName = "flatten";
  static constexpr Traits kTraits{};
  DataFormat format = DataFormat::kNhwc;

  static Types infer(const Types& inputs);
  void gradient(Backward& backward) const;
};

// The inverse of Flatten, and so its gradient.
struct Unflatten {
  static constexpr std::string_view kName = "unflatten";
  static constexpr Traits kTraits{};
  DataFormat format = DataFormat::kNhwc;
  Shape images;

  Types infer(const Types& inputs) const;
};

// The two ends of a loop that a pass makes: all nodes up to PutExamples run once for each part of the batch.

// (x) -> the current one of `parts` equal parts of its examples
struct TakeExamples {
  static constexpr std::string_view kName = "take_examples";
  static constexpr Traits kTraits{};
  int64_t parts = 1;

  Types infer(const Types& inputs) const;
};

// (part) -> the whole batch, once the loop has ended
struct PutExamples {
  static constexpr std::string_view kName = "put_examples";
  static constexpr Traits kTraits{};
  int64_t parts = 1;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench::graph
