#pragma once

#include <array>
#include <string_view>

// The program lists these without loading the module.

namespace cnnbench::engines::cuda {

constexpr const char* kFuseAdd = "fuse_add";
constexpr const char* kFuseRelu = "fuse_relu";
constexpr const char* kFuseReluGradient = "fuse_relu_gradient";
constexpr const char* kShareChannels = "share_channels";
constexpr const char* kFoldStride = "fold_stride";
constexpr const char* kGemm = "gemm";
constexpr const char* kCudnnNorm = "cudnn_norm";
constexpr const char* kDeferNorm = "defer_norm";
constexpr const char* kReluBits = "relu_bits";
constexpr const char* kInPlace = "in_place";
constexpr const char* kCudaGraph = "cuda_graph";

constexpr std::array<std::string_view, 11> kPasses = {
    kFuseAdd,   kFuseRelu,  kFuseReluGradient, kShareChannels, kFoldStride, kGemm,
    kCudnnNorm, kDeferNorm, kReluBits,         kInPlace,       kCudaGraph};

}  // namespace cnnbench::engines::cuda
