#pragma once

#include <memory>

#include "engines/cpu/onednn.h"
#include "engines/host/kernel.h"

// The ways to run a convolution's three ops. convolution.cpp chooses among them.

namespace cnnbench::cpu {

// Any geometry, without an epilogue.
Kernel onednn_conv(const ConvGeometry& geometry, const std::shared_ptr<OneDnn>& onednn);
Kernel onednn_conv_input_gradient(const ConvGeometry& geometry, const std::shared_ptr<OneDnn>& onednn);
Kernel onednn_conv_kernel_gradient(const ConvGeometry& geometry, const std::shared_ptr<OneDnn>& onednn);

// 1x1 windows of any stride, as matrix products. The input gradient's epilogue may have only an addend.
Kernel pointwise_conv(const ConvGeometry& geometry, ThreadPool& pool);
Kernel pointwise_conv_input_gradient(const ConvGeometry& geometry, ThreadPool& pool);

// Any geometry, as a matrix product over gathered patches, without an epilogue.
Kernel gathered_conv_kernel_gradient(const ConvGeometry& geometry, ThreadPool& pool);

// 3x3 windows of stride 1. The kernel gradient takes no epilogue.
Kernel winograd_conv(const ConvGeometry& geometry, ThreadPool& pool);
Kernel winograd_conv_input_gradient(const ConvGeometry& geometry, ThreadPool& pool);
Kernel winograd_conv_kernel_gradient(const ConvGeometry& geometry, ThreadPool& pool);

}  // namespace cnnbench::cpu
