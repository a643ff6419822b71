#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engines/cuda/device.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/transfers.h"

namespace cnnbench::cuda {

struct TrialOutcome {
  std::optional<std::string> fastest;  // empty if none could run, as for lack of memory
  std::vector<std::string> wrong;      // faster ones, whose results differ from those of the first that ran
};

// Times one layer of an optimized graph with each of its kernels, staging included, on noise of its real
// size.
TrialOutcome try_kernels(const Graph& graph, const std::string& name, const Layer& layer, Target target,
                         Device& device, Transfers& transfers);

}  // namespace cnnbench::cuda
