#pragma once

#include <vector>

#include "engines/autotuner.h"
#include "engines/cuda/device.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/transfers.h"

namespace cnnbench::engines::cuda {

// The plan's layers as the autotuner sees them. A trial times a layer, staging included, on noise of its real
// size. The result refers to all four arguments.
std::vector<TunableLayer> tunable_layers(const Plan& plan, const Target& target, Device& device,
                                         Transfers& transfers);

}  // namespace cnnbench::engines::cuda
