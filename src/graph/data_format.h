#pragma once

#include <cstdint>

namespace cnnbench::graph {

// Activations in a graph are always NHWC. The format decides only the order in which they are flattened,
// and so which row of a dense layer's weights meets which pixel.
enum class DataFormat : uint8_t { kNhwc, kNchw };

}  // namespace cnnbench::graph
