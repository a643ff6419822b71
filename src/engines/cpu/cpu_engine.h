#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "engines/registry.h"

namespace cnnbench::cpu {

constexpr std::string_view kPasses[] = {
    "split_batch", "fold_batch_norm", "fuse_bias", "fuse_add", "fuse_relu",     "fuse_relu_gradient",
    "recompute",   "share_channels",  "winograd",  "gemm",     "overlap_norms", "in_place"};
// Released suite files and command lines may turn these off.
constexpr std::string_view kRetiredPasses[] = {"strassen"};

// See EngineRecord::other_configs_to_check.
std::vector<EngineConfig> other_configs_to_check(const EngineConfig& config);

// The tuned engine: oneDNN, and our own SIMD kernels where those are faster.
std::unique_ptr<Engine> make_cpu_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench::cpu
