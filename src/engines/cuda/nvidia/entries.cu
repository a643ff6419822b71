// All the code that nvcc compiles.

#include "engines/cuda/nvidia/entries.h"

namespace cnnbench::engines::cuda {
namespace {

template <typename Kernel, typename Pack>
__global__ void __launch_bounds__(kBlockThreads, Kernel::kBlocksPerProcessor)
    enter(const __grid_constant__ Kernel kernel) {
  __shared__ float shared[Kernel::kSharedFloats];
#pragma unroll
  for (int phase = 0; phase < Kernel::kPhases; ++phase) {
    if (phase > 0) {
      __syncthreads();
    }
    kernel.template run<Pack>({static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x), phase, shared});
  }
}

template <typename Kernel>
const void* entry_of(Packing packing) {
  return with_pack<Kernel>(
      packing, [](auto pack) { return reinterpret_cast<const void*>(&enter<Kernel, decltype(pack)>); });
}

template <typename... Kernels>
struct Entries {
  static constexpr const void* (*kFinders[])(Packing) = {entry_of<Kernels>...};
};

}  // namespace

const void* kernel_entry(size_t index, Packing packing) {
  return AllKernels<Entries>::kFinders[index](packing);
}

}  // namespace cnnbench::engines::cuda
