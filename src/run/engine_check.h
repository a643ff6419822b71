#pragma once

#include <optional>
#include <vector>

#include "engines/registry.h"
#include "training/self_check.h"

namespace cnnbench {

// The engines that between them have every kernel that a run with `config` may use. None measures its
// kernels, so the check's small networks run the same way every time. Empty for the reference engine.
std::vector<EngineConfig> engines_to_check(EngineConfig config);

// Runs the self-check on each of those, and returns the worst result. Throws a RunError if one fails.
std::optional<SelfCheck> check_engine(const EngineConfig& config, ThreadPool& pool,
                                      OptimizerKind optimizer = OptimizerKind::kMomentum);

}  // namespace cnnbench
