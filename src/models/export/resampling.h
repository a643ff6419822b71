#pragma once

#include <cstdint>
#include <string>

#include "base/arithmetic.h"
#include "graph/graph.h"
#include "models/export/tensors.h"

namespace cnnbench::models::exporting {

std::string add_slice(OnnxWriter& writer, const std::string& x, int64_t axis, Range range, int64_t step = 1);
// With zeros. `pads` has the cells before each axis, and then those after each.
std::string add_pad(OnnxWriter& writer, const std::string& x, const Integers& pads);

// Writes a Resample as the simplest ONNX op that has its taps. `next` is the only reader of its output, or
// null. Returns true if that one is written too, as the other side of one Resize.
bool write_resample(Tensors& tensors, const Node& node, const Node* next);

}  // namespace cnnbench::models::exporting
