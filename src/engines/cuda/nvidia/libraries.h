#pragma once

#include <map>
#include <string>
#include <vector>

#include "engines/cuda/calls.h"
#include "engines/cuda/nvidia/descriptors.h"

namespace cnnbench::engines::cuda {

// cuDNN and cuBLASLt, bound to one stream of the current device.
class Libraries {
 public:
  explicit Libraries(cudaStream_t stream);

  // As Device::algorithms(), but the first two may exceed the limit.
  std::vector<Algorithm> algorithms(const ConvProblem& problem, int64_t most_workspace_bytes);
  std::vector<Algorithm> algorithms(const NormProblem& problem, int64_t most_workspace_bytes);
  std::vector<Algorithm> algorithms(const MatmulProblem& problem, int64_t most_workspace_bytes);

  void run(const ConvCall& call);
  void run(const NormCall& call);
  void run(const MatmulCall& call);

 private:
  cudaStream_t stream_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  // By problem. An Algorithm's number is its place here.
  std::map<std::string, std::vector<cublasLtMatmulHeuristicResult_t>> matmul_algorithms_;
};

}  // namespace cnnbench::engines::cuda
