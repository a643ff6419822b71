#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engines/vocabulary.h"
#include "graph/graph.h"

namespace cnnbench::engines {

// A small graph to check. The harness gives every input and variable a seeded value.
struct Case {
  std::string name;
  // Returns the result to compare, and to differentiate by each float input and trainable variable.
  std::function<Value(Graph&)> build;
  bool differentiable = true;
  // Too large for finite differences, which run the case many times.
  bool large = false;
  // Its inputs reach from -4 to 4 in odd multiples of 1/32. Those are exact in 16 bits, and off every kink.
  bool coarse = false;
  bool passes_nan = true;       // from the first element of its first input to its result
  int32_t least_integer = 0;    // of labels and indices, which are below 7
  std::vector<float> expected;  // the result, where it is known from outside this program
};

// The one list of op cases, for finite differences and for every engine. Gradient ops are met through these.
std::vector<Case> op_cases();

// A convolution of odd sizes, drawn so that each of the cpu engine's algorithms comes up.
Case random_convolution(uint64_t seed, int64_t most_channels = 90);
// Of a window that one of Winograd's schemes can take.
Case random_winograd_convolution(uint64_t seed);
// A 1x1 convolution that is wide enough for Strassen's method, among layers that it takes work over from.
Case random_wide_convolution(uint64_t seed, int64_t least_side = 12);

// A plain, depthwise, grouped, dilated or transposed convolution, or a pool, with any window that it may
// have.
Case random_window_layer(uint64_t seed, int64_t most_channels = 48);
// An Attention, LayerNorm, Softmax or Resample of odd sizes.
Case random_token_layer(uint64_t seed);

// Layers joined in any order, with branches, to meet the passes and the planner with the unexpected. Every
// fifth seed has SiLU and LayerNorm in place of ReLU.
Case random_network(uint64_t seed, bool training, const Shape& input = {1, 4, 4, 17});

}  // namespace cnnbench::engines
