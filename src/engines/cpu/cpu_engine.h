#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "engines/registry.h"

namespace cnnbench::engines::cpu {

constexpr const char* kSplitBatch = "split_batch";
constexpr const char* kFoldBatchNorm = "fold_batch_norm";
constexpr const char* kFuseBias = "fuse_bias";
constexpr const char* kFuseAdd = "fuse_add";
constexpr const char* kFuseRelu = "fuse_relu";
constexpr const char* kFuseReluGradient = "fuse_relu_gradient";
constexpr const char* kRecompute = "recompute";
constexpr const char* kShareChannels = "share_channels";
constexpr const char* kOfferWinograd = "winograd";
constexpr const char* kOfferGemm = "gemm";
constexpr const char* kOfferStrassen = "strassen";
constexpr const char* kOverlapNorms = "overlap_norms";
constexpr const char* kInPlace = "in_place";

constexpr std::string_view kPasses[] = {
    kSplitBatch,    kFoldBatchNorm, kFuseBias,  kFuseAdd,       kFuseRelu,     kFuseReluGradient, kRecompute,
    kShareChannels, kOfferWinograd, kOfferGemm, kOfferStrassen, kOverlapNorms, kInPlace};

// See EngineRecord::other_configs_to_check.
std::vector<EngineConfig> other_configs_to_check(const EngineConfig& config);

// The tuned engine: oneDNN, and our own SIMD kernels where those are faster.
std::unique_ptr<Engine> make_cpu_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench::engines::cpu
