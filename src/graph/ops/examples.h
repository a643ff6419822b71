#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ops/rules.h"

// The two ends of a loop that a pass makes: all nodes up to PutExamples run once for each part of the batch.

namespace cnnbench {

// (x) -> the current one of `parts` equal parts of its examples
struct TakeExamples {
  static constexpr std::string_view kName = "take_examples";
  int64_t parts = 1;

  Types infer(const Types& inputs) const;
};

// (part) -> the whole batch, once the loop has ended
struct PutExamples {
  static constexpr std::string_view kName = "put_examples";
  int64_t parts = 1;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench
