#pragma once

#include <memory>

#include "engines/cuda/device.h"
#include "engines/registry.h"

namespace cnnbench::engines::cuda {

// Throws a RunError if the device lacks the config's precision.
std::unique_ptr<Engine> make_cuda_engine(std::unique_ptr<Device> device, const EngineConfig& config,
                                         ThreadPool& pool);

}  // namespace cnnbench::engines::cuda
