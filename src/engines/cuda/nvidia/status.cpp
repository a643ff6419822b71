#include "engines/cuda/nvidia/status.h"

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::engines::cuda {
namespace {

constexpr const char* kOtherwise =
    "nvidia-smi shows the GPU's state, --disable_passes can narrow down a fault, and --device=cpu runs on "
    "the "
    "CPU.";

const char* remedy_for(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "Lower --batch_size, or end the other programs on this GPU, which nvidia-smi lists.";
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
      return "Update NVIDIA's driver, or build with a toolkit as old as the driver (see docs/gpu.md), or "
             "give "
             "--device=cpu.";
    case cudaErrorNoKernelImageForDevice:
      return "This build has no code for this GPU; see CNNBENCH_CUDA_ARCHITECTURES in docs/gpu.md, or give "
             "--device=cpu.";
    default:
      return kOtherwise;
  }
}

}  // namespace

void require(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // or a library would later take it for one of its own
    throw RunError(
        formatted("CUDA failed to {}: {}. {}", what, cudaGetErrorString(status), remedy_for(status)));
  }
}

void require(cudnnStatus_t status, std::string_view what) {
  if (status != CUDNN_STATUS_SUCCESS) {
    std::array<char, 512> detail = {};
    cudnnGetLastErrorString(detail.data(), detail.size() - 1);
    throw RunError(formatted("cuDNN failed to {}: {} ({}). {}", what, cudnnGetErrorString(status),
                             detail.data(), kOtherwise));
  }
}

void require(cublasStatus_t status, std::string_view what) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw RunError(
        formatted("cuBLASLt failed to {}: {}. {}", what, cublasLtGetStatusString(status), kOtherwise));
  }
}

}  // namespace cnnbench::engines::cuda
