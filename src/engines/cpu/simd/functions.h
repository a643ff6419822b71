#pragma once

#include "engines/cpu/simd/channels.h"
#include "graph/ops/functions.h"

// Functions of one element over a [rows, channels] matrix, on the calling thread. Each matrix is in fp32 or
// bf16, and the output may be the very memory of an input.

namespace cnnbench::engines::simd {

// A function's argument: x, or with factors for each channel, x * scale + shift.
struct Argument {
  Rows x;
  const float* scale = nullptr;
  const float* shift = nullptr;
};

// y = function(argument)
void apply_function(UnaryFunction function, const Argument& argument, Extent extent, Rows y);

// dx = dy * function'(argument)
void apply_derivative(UnaryFunction function, const Argument& argument, Rows dy, Extent extent, Rows dx);

// For a kernel that has applied all else of its epilogue to `y`, which is still in the cache. Compiling each
// function into each such kernel would gain little.
inline void finish_epilogue(const EpilogueData& epilogue, Extent extent, Rows y) {
  if (epilogue.function) {
    apply_function(*epilogue.function, {.x = y}, {extent.rows, extent.channels, true}, y);
  }
}

}  // namespace cnnbench::engines::simd
