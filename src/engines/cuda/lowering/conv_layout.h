#pragma once

#include <cstdint>

#include "engines/cuda/calls.h"
#include "engines/cuda/lowering/target.h"
#include "graph/ops/convolution.h"

namespace cnnbench::engines::cuda {

// One of the graph's convolutions as cuDNN can take it, and how its three tensors lie in that one's.
struct ConvLayout {
  ConvProblem problem;  // of one part of the batch; its result is left to set
  int64_t parts = 1;
  Embedding input;
  Embedding kernel;
  Embedding output;
};

ConvLayout conv_layout(const GeneralGeometry& geometry, const Target& target);

inline int64_t elements_of(const Extent& extent) {
  return int64_t{extent.height} * extent.width * extent.channels;
}

// Whether the padded tensor is the plain one.
bool is_trivial(const Embedding& embedding);

}  // namespace cnnbench::engines::cuda
