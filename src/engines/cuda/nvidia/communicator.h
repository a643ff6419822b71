#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "engines/cuda/device.h"

namespace cnnbench::engines::cuda {

std::string nccl_version();

std::unique_ptr<Communicator> join_with_nccl(const ReplicaGroup& group, int gpu, cudaStream_t stream);

}  // namespace cnnbench::engines::cuda
