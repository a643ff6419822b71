#pragma once

#include "engines/host/kernel.h"

namespace cnnbench::cpu {

// An fp32 MatMul whose weights, or their gradient, are far larger than the cache. They pass through it once.
Kernel streamed_product(const MatMul& op, MatMul::Sizes sizes, ThreadPool& pool);

}  // namespace cnnbench::cpu
