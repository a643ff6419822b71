#include "engines/cuda/nvidia/libraries.h"

#include <algorithm>
#include <array>

namespace cnnbench::engines::cuda {
namespace {

// With 16-bit tensors too, the libraries take these factors in fp32.
constexpr float kOne = 1;
constexpr float kZero = 0;

// `rank` lists the algorithms by cuDNN's estimate. Each comes with a math type that may not be ours, so
// `workspace_of` has the last word on whether it can run. Of the `allowed`, those that it omits come last.
template <typename Estimate, typename Kind, typename Rank, typename Workspace>
std::vector<Algorithm> conv_algorithms(const std::vector<Kind>& allowed,
                                       const std::vector<Kind>& with_atomics, const Rank& rank,
                                       const Workspace& workspace_of) {
  std::array<Estimate, 32> estimates = {};
  int count = 0;
  if (rank(static_cast<int>(estimates.size()), &count, estimates.data()) != CUDNN_STATUS_SUCCESS) {
    count = 0;
  }
  const auto place_of = [&](Kind kind) {
    const auto is_it = [&](const Estimate& estimate) {
      return estimate.algo == kind && estimate.status == CUDNN_STATUS_SUCCESS;
    };
    const auto place = std::find_if(estimates.begin(), estimates.begin() + count, is_it) - estimates.begin();
    // The first is taken where nothing is measured, and such a run should repeat exactly.
    return std::tuple(place == count, std::ranges::count(with_atomics, kind), place);
  };
  std::vector<Kind> ranked = allowed;
  std::ranges::stable_sort(ranked, {}, place_of);
  std::vector<Algorithm> found;
  for (const Kind kind : ranked) {
    if (size_t bytes = 0; workspace_of(kind, &bytes) == CUDNN_STATUS_SUCCESS) {
      found.push_back({.number = kind, .workspace_bytes = static_cast<int64_t>(bytes)});
    }
  }
  return found;
}

// Winograd's transforms lose too much in 16 bits. The FFTs are for NCHW.
template <typename Kind>
std::vector<Kind> allowed_in(Precision type, std::vector<Kind> direct, const std::vector<Kind>& winograd) {
  if (type == Precision::kFp32) {
    direct.insert(direct.end(), winograd.begin(), winograd.end());
  }
  return direct;
}

}  // namespace

Libraries::Libraries(cudaStream_t stream)
    : stream_(stream),
      cudnn_(create<decltype(cudnn_)>("start", cudnnCreate)),
      cublas_(create<decltype(cublas_)>("start", cublasLtCreate)) {
  require(cudnnSetStream(cudnn_.get(), stream), "take a stream");
}

std::vector<Algorithm> Libraries::algorithms(const ConvProblem& problem, int64_t /*most_workspace_bytes*/) {
  const ConvDescriptors all(problem);
  const auto with = [&](auto function, auto* first, auto* second, auto* result) {
    return [=, this, convolution = all.convolution.get()](auto... rest) {
      return function(cudnn_.get(), first, second, convolution, result, rest...);
    };
  };
  auto* x = all.input.get();
  auto* w = all.kernel.get();
  auto* y = all.output.get();
  if (problem.result == ConvProblem::Result::kOutput) {
    return conv_algorithms<cudnnConvolutionFwdAlgoPerf_t, cudnnConvolutionFwdAlgo_t>(
        allowed_in<cudnnConvolutionFwdAlgo_t>(
            problem.type,
            {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
             CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
            {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED}),
        {}, with(cudnnGetConvolutionForwardAlgorithm_v7, x, w, y),
        with(cudnnGetConvolutionForwardWorkspaceSize, x, w, y));
  }
  if (problem.result == ConvProblem::Result::kInputGradient) {
    return conv_algorithms<cudnnConvolutionBwdDataAlgoPerf_t, cudnnConvolutionBwdDataAlgo_t>(
        allowed_in<cudnnConvolutionBwdDataAlgo_t>(
            problem.type, {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0},
            {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED}),
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0}, with(cudnnGetConvolutionBackwardDataAlgorithm_v7, w, y, x),
        with(cudnnGetConvolutionBackwardDataWorkspaceSize, w, y, x));
  }
  return conv_algorithms<cudnnConvolutionBwdFilterAlgoPerf_t, cudnnConvolutionBwdFilterAlgo_t>(
      allowed_in<cudnnConvolutionBwdFilterAlgo_t>(
          problem.type,
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
           CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3},
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED}),
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3},
      with(cudnnGetConvolutionBackwardFilterAlgorithm_v7, x, y, w),
      with(cudnnGetConvolutionBackwardFilterWorkspaceSize, x, y, w));
}

void Libraries::run(const ConvCall& call) {
  const ConvDescriptors all(call.problem);
  const float* beta = call.adds_to_result ? &kOne : &kZero;
  const int algorithm = call.algorithm.number;
  const size_t bytes = call.algorithm.workspace_bytes;
  const std::string what =
      "compute " + describe(call.problem) + ", by algorithm " + std::to_string(algorithm);
  switch (call.problem.result) {
    case ConvProblem::Result::kOutput:
      require(cudnnConvolutionForward(cudnn_.get(), &kOne, all.input.get(), call.input, all.kernel.get(),
                                      call.kernel, all.convolution.get(),
                                      static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), call.workspace,
                                      bytes, beta, all.output.get(), call.output),
              what);
      break;
    case ConvProblem::Result::kInputGradient:
      require(cudnnConvolutionBackwardData(cudnn_.get(), &kOne, all.kernel.get(), call.kernel,
                                           all.output.get(), call.output, all.convolution.get(),
                                           static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm),
                                           call.workspace, bytes, beta, all.input.get(), call.input),
              what);
      break;
    case ConvProblem::Result::kWeightGradient:
      require(cudnnConvolutionBackwardFilter(cudnn_.get(), &kOne, all.input.get(), call.input,
                                             all.output.get(), call.output, all.convolution.get(),
                                             static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm),
                                             call.workspace, bytes, beta, all.kernel.get(), call.kernel),
              what);
      break;
  }
}

std::vector<Algorithm> Libraries::algorithms(const NormProblem& problem, int64_t /*most_workspace_bytes*/) {
  const NormDescriptors all(problem);
  constexpr cudnnBatchNormMode_t kMode = NormDescriptors::kMode;
  auto* images = all.images.get();
  size_t workspace = 0;
  size_t reserve = 0;
  const cudnnStatus_t status = problem.backward
                                   ? cudnnGetBatchNormalizationBackwardExWorkspaceSize(
                                         cudnn_.get(), kMode, all.ops, images, all.relu_output(), images,
                                         all.addend(), images, all.channels.get(), all.relu.get(), &workspace)
                                   : cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
                                         cudnn_.get(), kMode, all.ops, images, all.addend(), images,
                                         all.channels.get(), all.relu.get(), &workspace);
  if (status != CUDNN_STATUS_SUCCESS ||
      cudnnGetBatchNormalizationTrainingExReserveSpaceSize(cudnn_.get(), kMode, all.ops, all.relu.get(),
                                                           images, &reserve) != CUDNN_STATUS_SUCCESS) {
    return {};
  }
  return {
      {.workspace_bytes = static_cast<int64_t>(workspace), .reserve_bytes = static_cast<int64_t>(reserve)}};
}

// cuDNN gets no moving statistics: those are a node of their own, which other engines share.
void Libraries::run(const NormCall& call) {
  const NormDescriptors all(call.problem);
  auto* images = all.images.get();
  const size_t workspace = call.algorithm.workspace_bytes;
  const size_t reserve = call.algorithm.reserve_bytes;
  require(call.problem.backward
              ? cudnnBatchNormalizationBackwardEx(
                    cudnn_.get(), NormDescriptors::kMode, all.ops, &kOne, &kZero, &kOne, &kZero, images,
                    call.x, all.relu_output(), call.y, images, call.dy, all.addend(), call.daddend, images,
                    call.dx, all.channels.get(), call.gamma, call.beta, call.dgamma, call.dbeta,
                    call.problem.epsilon, call.mean, call.inverse_deviation, all.relu.get(), call.workspace,
                    workspace, call.reserve, reserve)
              : cudnnBatchNormalizationForwardTrainingEx(
                    cudnn_.get(), NormDescriptors::kMode, all.ops, &kOne, &kZero, images, call.x,
                    all.addend(), call.addend, images, call.y, all.channels.get(), call.gamma, call.beta, 0,
                    nullptr, nullptr, call.problem.epsilon, call.mean, call.inverse_deviation, all.relu.get(),
                    call.workspace, workspace, call.reserve, reserve),
          "compute " + describe(call.problem) + " (--disable_passes=cudnn_norm does without)");
}

std::vector<Algorithm> Libraries::algorithms(const MatmulProblem& problem, int64_t most_workspace_bytes) {
  constexpr int kMostAlgorithms = 6;
  constexpr int64_t kEnoughWorkspace = 64 << 20;
  const MatmulDescriptors all(problem);
  const std::string what = "find algorithms for " + describe(problem);
  const auto preference = create<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
      what, cublasLtMatmulPreferenceCreate);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    require(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value), what);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         static_cast<uint64_t>(std::min(most_workspace_bytes, kEnoughWorkspace)));
  // The other schemes keep partial sums in the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         static_cast<uint32_t>(problem.result.type == Precision::kFp32
                                   ? CUBLASLT_REDUCTION_SCHEME_MASK
                                   : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));

  std::vector<cublasLtMatmulHeuristicResult_t>& results = matmul_algorithms_[describe(problem)];
  results.resize(kMostAlgorithms);
  int count = 0;
  if (cublasLtMatmulAlgoGetHeuristic(cublas_.get(), all.operation.get(), all.a.get(), all.b.get(),
                                     all.result.get(), all.result.get(), preference.get(), kMostAlgorithms,
                                     results.data(), &count) != CUBLAS_STATUS_SUCCESS) {
    return {};
  }
  std::vector<Algorithm> found;
  for (int number = 0; number < count; ++number) {
    if (results[number].state == CUBLAS_STATUS_SUCCESS) {
      found.push_back(
          {.number = number, .workspace_bytes = static_cast<int64_t>(results[number].workspaceSize)});
    }
  }
  return found;
}

void Libraries::run(const MatmulCall& call) {
  const MatmulDescriptors all(call.problem);
  const std::string problem = describe(call.problem);
  const bool adds = call.addend != nullptr;
  require(
      cublasLtMatmul(cublas_.get(), all.operation.get(), &kOne, call.a, all.a.get(), call.b, all.b.get(),
                     adds ? &kOne : &kZero, adds ? call.addend : call.result, all.result.get(), call.result,
                     all.result.get(), &matmul_algorithms_.at(problem).at(call.algorithm.number).algo,
                     call.workspace, call.algorithm.workspace_bytes, stream_),
      "compute " + problem);
}

}  // namespace cnnbench::engines::cuda
