#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.h"

namespace cnnbench::graph {

// How a user's file holds a tensor whose elements the graph has in another order, as ONNX holds a
// convolution's weights as OIHW.
struct FileLayout {
  struct Axis {
    int64_t size = 1;
    int64_t step = 1;  // in the file's elements
  };
  Shape shape;             // in the file
  std::vector<Axis> axes;  // in the graph's order, outermost first

  // Both take any whole number of such tensors, one after another.
  void to_file(std::span<const float> in_graph, std::span<float> in_file) const;
  void from_file(std::span<const float> in_file, std::span<float> in_graph) const;
};

}  // namespace cnnbench::graph
