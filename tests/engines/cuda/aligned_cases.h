#pragma once

#include <cstdint>
#include <vector>

#include "engines/cases.h"

// What the shared cases lack, with their odd sizes: channels that suit the wide kernels and cuDNN as they
// are.

namespace cnnbench::engines::cuda {

std::vector<Case> aligned_cases();
Case aligned_network(uint64_t seed, bool training);
// Has nothing that can tip, so that each of a library's algorithms can be held tightly.
Case linear_residuals();

}  // namespace cnnbench::engines::cuda
