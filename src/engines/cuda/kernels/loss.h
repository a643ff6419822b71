#pragma once

#include "engines/cuda/kernels/threads.h"

namespace cnnbench::engines::cuda {

// A block for each example. Writes its loss, or else the gradient of the mean loss.
struct CrossEntropy : KernelDefaults {
  static constexpr int kPhases = 3;
  static constexpr int kSharedFloats = 2 * kBlockThreads;

  Rows logits;
  const int32_t* labels = nullptr;
  int examples = 0;
  int classes = 0;
  float* losses = nullptr;
  const float* dloss = nullptr;
  Rows dlogits;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int example = thread.block;
    float* maxima = thread.shared;
    float* sums = thread.shared + kBlockThreads;
    float largest = -INFINITY;
    if (thread.phase == 0) {
      for (int c = thread.index; c < classes; c += kBlockThreads) {
        largest = fmaxf(largest, logits.get(example, c));
      }
      maxima[thread.index] = largest;
      return;
    }
    const int busy = classes < kBlockThreads ? classes : kBlockThreads;
    if (thread.index >= busy) {
      return;
    }
    for (int other = 0; other < busy; ++other) {
      largest = fmaxf(largest, maxima[other]);
    }
    float sum = 0;
    if (thread.phase == 1) {
      for (int c = thread.index; c < classes; c += kBlockThreads) {
        sum += expf(logits.get(example, c) - largest);
      }
      sums[thread.index] = sum;
      return;
    }
    for (int other = 0; other < busy; ++other) {
      sum += sums[other];
    }
    for (int c = thread.index; c < classes; c += kBlockThreads) {
      const float logit = logits.get(example, c) - largest;
      const bool right = c == labels[example];
      if (losses == nullptr) {
        dlogits.set(example, c,
                    *dloss / static_cast<float>(examples) * (expf(logit) / sum - (right ? 1 : 0)));
      } else if (right) {
        losses[example] = logf(sum) - logit;
      }
    }
  }
};

}  // namespace cnnbench::engines::cuda
