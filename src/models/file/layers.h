#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/value.h"
#include "models/file/arguments.h"

namespace cnnbench {

class Builder;

// Of one example in any tensor, and of one layer's weights. Far beyond what fits in memory, and far below
// what overflows.
inline constexpr double kMostValues = 1 << 30;

// A kind of layer that a model file can use.
struct LayerKind {
  std::string_view word;
  std::string_view signature;  // see parameters_from()
  Value (*add)(Builder& b, Value x, const Arguments& arguments) = nullptr;
  bool needs_images = false;
  // Set where other programs put another meaning in the same position.
  bool needs_names = false;
  // Set for a word that the first release lacked. Older files may have a block of that name, and keep it.
  bool yields_to_blocks = false;
};

std::span<const LayerKind> layer_kinds();

}  // namespace cnnbench
