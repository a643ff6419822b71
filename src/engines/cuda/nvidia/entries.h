#pragma once

#include "engines/cuda/kernels/all.h"

namespace cnnbench::engines::cuda {

// For cudaLaunchKernel(). `index` is the kernel's place in AllKernels, and the kernel its one argument.
const void* kernel_entry(size_t index, Packing packing);

}  // namespace cnnbench::engines::cuda
