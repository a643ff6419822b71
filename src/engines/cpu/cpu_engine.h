#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engines/registry.h"

namespace cnnbench::cpu {

std::vector<std::string> pass_names();

bool has_bf16();

// The tuned engine: oneDNN, and our own SIMD kernels where those are faster.
std::unique_ptr<Engine> make_cpu_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench::cpu
