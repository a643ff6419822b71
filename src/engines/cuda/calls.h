#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

#include "engines/cuda/kernels/all.h"
#include "engines/precision.h"

// What a step is made of: launches of our kernels, and calls of NVIDIA's libraries in those libraries' terms.

namespace cnnbench::engines::cuda {

constexpr int64_t bytes_of(Precision type) { return type == Precision::kFp32 ? 4 : 2; }
// In 16 bytes, which is what our wide kernels and the tensor cores move at once.
constexpr int lanes_of(Precision type) { return static_cast<int>(16 / bytes_of(type)); }

struct Launch {
  AllKernels<std::variant> kernel;
  int64_t blocks = 0;
  Packing packing = Packing::kSingle;
};

// A cross-correlation of dense NHWC images with OHWI kernels, all of one type, summed in fp32. cuDNN pads
// both ends of an axis alike.
struct ConvProblem {
  enum class Result : uint8_t { kOutput, kInputGradient, kWeightGradient };

  Result result = Result::kOutput;
  Precision type = Precision::kFp32;
  bool tf32 = false;
  int batch = 0;
  int in_channels = 0;
  int out_channels = 0;
  int groups = 1;  // the kernel has in_channels / groups inputs
  Axis down;
  Axis across;
};

// In cuBLAS's order, column after column.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;  // elements from one column to the next
  Precision type = Precision::kFp32;
  bool transposed = false;  // before it is multiplied
};

// result = a * b, summed in fp32
struct MatmulProblem {
  Matrix a;
  Matrix b;
  Matrix result;
  bool tf32 = false;
  int batch = 1;  // of products. In each operand, a matrix follows the last column of the one before.
};

// cuDNN's persistent batch norm in training, of dense NHWC images in fp16.
struct NormProblem {
  enum class Fused : uint8_t { kNothing, kRelu, kAddAndRelu };

  bool backward = false;
  Fused fused = Fused::kNothing;
  int batch = 0;
  Extent image;
  float epsilon = 0;
};

using Problem = std::variant<ConvProblem, MatmulProblem, NormProblem>;

// The same only for the same problem.
std::string describe(const Problem& problem);

// One of a library's ways to solve a problem.
struct Algorithm {
  int number = 0;
  int64_t workspace_bytes = 0;
  int64_t reserve_bytes = 0;  // that a norm keeps from its forward to its backward call
};

struct LibraryCall {
  Algorithm algorithm;
  std::byte* workspace = nullptr;
};

// The tensor that the problem names as its result is written, and the other two are read.
struct ConvCall : LibraryCall {
  ConvProblem problem;
  std::byte* input = nullptr;
  std::byte* kernel = nullptr;
  std::byte* output = nullptr;
  bool adds_to_result = false;
};

struct MatmulCall : LibraryCall {
  MatmulProblem problem;
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  const std::byte* addend = nullptr;  // laid out like the result, which it may be
  std::byte* result = nullptr;
};

struct NormCall : LibraryCall {
  NormProblem problem;
  const std::byte* x = nullptr;
  const float* gamma = nullptr;
  const float* beta = nullptr;
  const std::byte* addend = nullptr;
  // The forward call writes these, and the backward one reads them.
  std::byte* y = nullptr;
  float* mean = nullptr;
  float* inverse_deviation = nullptr;
  std::byte* reserve = nullptr;
  // Of the backward call.
  const std::byte* dy = nullptr;
  std::byte* dx = nullptr;
  std::byte* daddend = nullptr;
  float* dgamma = nullptr;
  float* dbeta = nullptr;
};

using Call = std::variant<Launch, ConvCall, MatmulCall, NormCall>;

}  // namespace cnnbench::engines::cuda
