#include "engines/cuda/nvidia/descriptors.h"

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::engines::cuda {
namespace {

cudnnDataType_t cudnn_type(Precision type) {
  return type == Precision::kFp32   ? CUDNN_DATA_FLOAT
         : type == Precision::kBf16 ? CUDNN_DATA_BFLOAT16
                                    : CUDNN_DATA_HALF;
}

// The default allows TF32, which only FMA rules out. ALLOW_CONVERSION would round fp32 to fp16.
cudnnMathType_t math_of(const ConvProblem& problem) {
  if (problem.type != Precision::kFp32) {
    return CUDNN_TENSOR_OP_MATH;
  }
  return problem.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

TensorDescriptor describe_images(Precision type, int batch, const Extent& image, const std::string& what) {
  auto tensor = create<TensorDescriptor>(what, cudnnCreateTensorDescriptor);
  require(cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NHWC, cudnn_type(type), batch, image.channels,
                                     image.height, image.width),
          what);
  return tensor;
}

MatmulDescriptors::Layout describe_matrix(const Matrix& matrix, int32_t batch, const std::string& what) {
  const cudaDataType type = matrix.type == Precision::kFp32   ? CUDA_R_32F
                            : matrix.type == Precision::kBf16 ? CUDA_R_16BF
                                                              : CUDA_R_16F;
  auto layout = create<MatmulDescriptors::Layout>(what, cublasLtMatrixLayoutCreate, type, matrix.rows,
                                                  matrix.columns, matrix.pitch);
  if (batch > 1) {
    const int64_t stride = matrix.columns * matrix.pitch;
    require(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                             sizeof batch),
            what);
    require(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                             &stride, sizeof stride),
            what);
  }
  return layout;
}

}  // namespace

ConvDescriptors::ConvDescriptors(const ConvProblem& problem) {
  const std::string what = "describe " + describe(problem);
  const Axis& down = problem.down;
  const Axis& across = problem.across;
  input = describe_images(problem.type, problem.batch, {down.input, across.input, problem.in_channels}, what);
  output =
      describe_images(problem.type, problem.batch, {down.output, across.output, problem.out_channels}, what);

  kernel = create<decltype(kernel)>(what, cudnnCreateFilterDescriptor);
  require(cudnnSetFilter4dDescriptor(kernel.get(), cudnn_type(problem.type), CUDNN_TENSOR_NHWC,
                                     problem.out_channels, problem.in_channels / problem.groups, down.size,
                                     across.size),
          what);
  convolution = create<decltype(convolution)>(what, cudnnCreateConvolutionDescriptor);
  require(cudnnSetConvolution2dDescriptor(convolution.get(), down.pad, across.pad, down.stride, across.stride,
                                          down.dilation, across.dilation, CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT),
          what);
  require(cudnnSetConvolutionGroupCount(convolution.get(), problem.groups), what);
  require(cudnnSetConvolutionMathType(convolution.get(), math_of(problem)), what);

  std::array<int, 4> sizes = {};
  require(
      cudnnGetConvolutionNdForwardOutputDim(convolution.get(), input.get(), kernel.get(), 4, sizes.data()),
      what);
  if (sizes != std::array{problem.batch, problem.out_channels, down.output, across.output}) {
    throw RunError(formatted("cuDNN expects an output of {}x{}, not {}x{}, for {}.", sizes[2], sizes[3],
                             down.output, across.output, describe(problem)));
  }
}

NormDescriptors::NormDescriptors(const NormProblem& problem) {
  const std::string what = "describe " + describe(problem);
  images = describe_images(Precision::kFp16, problem.batch, problem.image, what);
  channels = create<TensorDescriptor>(what, cudnnCreateTensorDescriptor);
  require(cudnnDeriveBNTensorDescriptor(channels.get(), images.get(), kMode), what);
  if (problem.fused != NormProblem::Fused::kNothing) {
    ops = problem.fused == NormProblem::Fused::kRelu ? CUDNN_BATCHNORM_OPS_BN_ACTIVATION
                                                     : CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION;
    relu = create<decltype(relu)>(what, cudnnCreateActivationDescriptor);
    require(cudnnSetActivationDescriptor(relu.get(), CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0), what);
  }
}

MatmulDescriptors::MatmulDescriptors(const MatmulProblem& problem) {
  const std::string what = "describe " + describe(problem);
  operation = create<decltype(operation)>(what, cublasLtMatmulDescCreate,
                                          problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                          CUDA_R_32F);
  for (const auto& [attribute, transposed] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, problem.a.transposed),
                                              std::pair(CUBLASLT_MATMUL_DESC_TRANSB, problem.b.transposed)}) {
    const int32_t transform = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    require(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &transform, sizeof transform), what);
  }
  a = describe_matrix(problem.a, problem.batch, what);
  b = describe_matrix(problem.b, problem.batch, what);
  result = describe_matrix(problem.result, problem.batch, what);
}

}  // namespace cnnbench::engines::cuda
