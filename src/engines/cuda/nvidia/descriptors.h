#pragma once

#include "engines/cuda/calls.h"
#include "engines/cuda/nvidia/status.h"

// Problems in the libraries' own descriptors, which can be made and checked without a GPU.

namespace cnnbench::engines::cuda {

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

struct ConvDescriptors {
  // Throws a RunError unless cuDNN agrees on the output's size.
  explicit ConvDescriptors(const ConvProblem& problem);

  TensorDescriptor input;
  TensorDescriptor output;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> kernel;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution;
};

struct NormDescriptors {
  static constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL_PERSISTENT;

  explicit NormDescriptors(const NormProblem& problem);

  // Null where the fused ops have no such tensor.
  cudnnTensorDescriptor_t addend() const {
    return ops == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION ? images.get() : nullptr;
  }
  cudnnTensorDescriptor_t relu_output() const { return relu ? images.get() : nullptr; }

  cudnnBatchNormOps_t ops = CUDNN_BATCHNORM_OPS_BN;
  TensorDescriptor images;
  TensorDescriptor channels;
  Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor> relu;
};

struct MatmulDescriptors {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  explicit MatmulDescriptors(const MatmulProblem& problem);

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  Layout a;
  Layout b;
  Layout result;
};

}  // namespace cnnbench::engines::cuda
