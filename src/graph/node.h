#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "graph/op.h"
#include "graph/value.h"

namespace cnnbench {

enum class Phase : uint8_t { kForward, kBackward, kApply };

// Work that passes have fused onto a node's first output y, which becomes relu(y * scale + shift + addend).
// Scale and shift are per channel.
struct Epilogue {
  std::optional<Value> scale;
  std::optional<Value> shift;
  std::optional<Value> addend;
  std::optional<Relu> relu;

  bool empty() const { return !scale && !shift && !addend && !relu; }
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Phase phase = Phase::kForward;
  Epilogue epilogue;

  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(op) || ...);
  }

  // The inputs, then the epilogue's values.
  std::vector<Value> reads() const {
    std::vector<Value> values = inputs;
    for (const std::optional<Value>& value : {epilogue.scale, epilogue.shift, epilogue.addend}) {
      if (value) {
        values.push_back(*value);
      }
    }
    return values;
  }
};

}  // namespace cnnbench
