#pragma once

#include "engines/cuda/kernels/threads.h"

// The generator of base/random.h, which the device cannot call, and the kernels of trials, which draw from
// it.

namespace cnnbench::engines::cuda {

CNNBENCH_DEVICE uint64_t mix_state(uint64_t state) {
  uint64_t z = state + 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

CNNBENCH_DEVICE uint64_t fork_state(uint64_t state, uint64_t key) {
  return mix_state(state ^ mix_state(key));
}

// In [0, 1).
CNNBENCH_DEVICE float uniform_draw(uint64_t state, uint64_t key) {
  return static_cast<float>(static_cast<uint32_t>(mix_state(fork_state(state, key)) >> 40)) * 0x1p-24F;
}

// Goes over a dense tensor, with a number between -0.5 and 0.5 for each element.
struct NoiseKernel : KernelDefaults {
  Rows tensor;
  int64_t elements = 0;
  int64_t share = 0;  // the elements of one block
  uint64_t seed = 0;

  template <typename Body>
  CNNBENCH_DEVICE void for_elements(const Thread& thread, const Body& body) const {
    const int64_t end = (thread.block + 1) * share < elements ? (thread.block + 1) * share : elements;
    for (int64_t index = thread.block * share + thread.index; index < end; index += kBlockThreads) {
      body(index, uniform_draw(seed, index) - 0.5F);
    }
  }
};

struct FillNoise : NoiseKernel {
  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    for_elements(thread, [&](int64_t index, float noise) { tensor.set(0, index, noise); });
  }
};

// Each block sums its elements times their noise. The sums of two tensors then differ by about the same share
// as the tensors do, so they can be compared without leaving the device.
struct Fingerprint : NoiseKernel {
  static constexpr int kPhases = 2;
  static constexpr int kSharedFloats = kBlockThreads;
  float* sums = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    float sum = 0;
    if (thread.phase == 0) {
      for_elements(thread, [&](int64_t index, float noise) { sum += noise * tensor.get(0, index); });
      thread.shared[thread.index] = sum;
    } else if (thread.index == 0) {
      sums[thread.block] = thread.sum_of_shared();
    }
  }
};

}  // namespace cnnbench::engines::cuda
