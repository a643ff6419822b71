#pragma once

#include "engines/cuda/kernels/threads.h"

// Kernels that go over many tensors in one launch. Those are cut into pieces, of which a block takes one.

namespace cnnbench::engines::cuda {

struct Piece {
  static constexpr int kMostElements = 8192;

  float* values = nullptr;
  const float* gradients = nullptr;
  float* slots[2] = {};
  int64_t position = 0;  // of its first element, were the tensors laid end to end
  int elements = 0;
  float weight_decay = 0;
  float decoupled_decay = 0;
  Precision rounding = Precision::kFp32;  // of an updated weight
};

struct ListKernel : KernelDefaults {
  static constexpr int kBlocksPerProcessor = 4;
  const Piece* pieces = nullptr;
};

// See OptimizerKind for the rules.
struct UpdateWeights : ListKernel {
  enum class Rule : uint8_t { kSgd, kMomentum, kRmsProp, kAdam, kAdamW };

  Rule rule = Rule::kSgd;
  const float* rate = nullptr;  // under AdamW, the three numbers of CorrectAdamRate
  const float* divisor = nullptr;
  float momentum = 0;
  float square_decay = 0;
  float epsilon = 0;
  float clip = INFINITY;

  CNNBENCH_DEVICE float step(const Piece& piece, int i, float gradient, float now) const {
    if (rule == Rule::kSgd) {
      return now * gradient;
    }
    float& first = piece.slots[0][i];
    if (rule == Rule::kMomentum) {
      first = momentum * first + gradient;
      return now * (gradient + momentum * first);
    }
    float& second = piece.slots[1][i];
    if (rule == Rule::kRmsProp) {
      first = square_decay * first + (1 - square_decay) * gradient * gradient;
      return second = momentum * second + now * gradient / sqrtf(first + epsilon);
    }
    first = momentum * first + (1 - momentum) * gradient;
    second = square_decay * second + (1 - square_decay) * gradient * gradient;
    if (rule == Rule::kAdamW) {
      return rate[1] * piece.decoupled_decay * piece.values[i] +
             now * first / (sqrtf(second) + epsilon * rate[2]);
    }
    return now * first / (sqrtf(second) + epsilon);
  }

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const Piece piece = pieces[thread.block];
    const float now = *rate;
    const float scale = *divisor;
    for (int i = thread.index; i < piece.elements; i += kBlockThreads) {
      float weight = piece.values[i];
      const float gradient = piece.gradients[i] / scale + piece.weight_decay * weight;
      weight -= step(piece, i, gradient < -clip ? -clip : gradient > clip ? clip : gradient, now);
      piece.values[i] =
          piece.rounding == Precision::kFp32 ? weight : widen(piece.rounding, narrow(piece.rounding, weight));
    }
  }
};

struct AddGradients : ListKernel {
  const float* keep = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const Piece piece = pieces[thread.block];
    const bool keeps = *keep != 0;
    for (int i = thread.index; i < piece.elements; i += kBlockThreads) {
      piece.values[i] = piece.gradients[i] + (keeps ? piece.values[i] : 0);
    }
  }
};

// Sums x * x * weight over each piece. With a weight of 0 that is 0 if all are finite, and else NaN.
struct SumSquares : ListKernel {
  static constexpr int kPhases = 2;
  static constexpr int kSharedFloats = kBlockThreads;
  float weight = 0;
  float* partial_sums = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    float sum = 0;
    if (thread.phase == 0) {
      const Piece piece = pieces[thread.block];
      for (int i = thread.index; i < piece.elements; i += kBlockThreads) {
        sum += piece.values[i] * weight * piece.values[i];  // in this order, a large x does not overflow
      }
      thread.shared[thread.index] = sum;
    } else if (thread.index == 0) {
      partial_sums[thread.block] = thread.sum_of_shared();
    }
  }
};

// Into one buffer that can be sent whole, or back.
struct JoinTensors : ListKernel {
  Rows joined;
  bool back = false;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const Piece piece = pieces[thread.block];
    for (int i = thread.index; i < piece.elements; i += kBlockThreads) {
      if (back) {
        piece.values[i] = joined.get(0, piece.position + i);
      } else {
        joined.set(0, piece.position + i, piece.values[i]);
      }
    }
  }
};

// See AdamRate.
struct CorrectAdamRate : KernelDefaults {
  const float* rate = nullptr;
  float* beta1_power = nullptr;
  float* beta2_power = nullptr;
  float beta1 = 0;
  float beta2 = 0;
  bool for_adamw = false;
  float* corrected = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (thread.number() == 0) {
      *corrected = *rate * sqrtf(1 - *beta2_power) / (1 - *beta1_power);
      if (for_adamw) {
        corrected[1] = *rate;
        corrected[2] = sqrtf(1 - *beta2_power);
      }
      *beta1_power *= beta1;
      *beta2_power *= beta2;
    }
  }
};

}  // namespace cnnbench::engines::cuda
