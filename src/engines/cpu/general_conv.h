#pragma once

#include <cstdint>

#include "engines/vocabulary.h"
#include "graph/op.h"

namespace cnnbench::engines::cpu {

// Who runs a GeneralConv or one of its gradients.
enum class GeneralAlgorithm : uint8_t {
  kDepthwise,  // the kernels of DepthwiseConv, for groups of one channel
  kGroups,     // our own for narrow groups, in fp32
  kOneDnn,     // without an epilogue
};

GeneralAlgorithm general_algorithm(const Op& op);

}  // namespace cnnbench::engines::cpu
