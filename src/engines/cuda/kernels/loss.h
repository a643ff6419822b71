#pragma once

#include "engines/cuda/kernels/threads.h"

namespace cnnbench::engines::cuda {

// Writes losses, or without them the gradient of the mean loss.
struct LossKernel : KernelDefaults {
  Rows logits;
  const int32_t* labels = nullptr;
  int rows = 0;
  int classes = 0;
  float smoothing = 0;
  float* losses = nullptr;  // one for each block
  const float* dloss = nullptr;
  Rows dlogits;

  // Of a row's logits less their largest: the sum of their exponentials, and their plain sum.
  struct Sums {
    float exponentials = 0;
    float logits = 0;
  };

  // Over every `step`th class from `first` on.
  CNNBENCH_DEVICE float largest_of(int row, int first, int step) const {
    float largest = -INFINITY;
    for (int c = first; c < classes; c += step) {
      largest = fmaxf(largest, logits.get(row, c));
    }
    return largest;
  }

  CNNBENCH_DEVICE Sums sums_of(int row, int first, int step, float largest) const {
    Sums sums;
    for (int c = first; c < classes; c += step) {
      const float logit = logits.get(row, c) - largest;
      sums.exponentials += expf(logit);
      sums.logits += logit;
    }
    return sums;
  }

  CNNBENCH_DEVICE float loss_of(int row, float largest, Sums sums) const {
    if (labels[row] < 0) {
      return 0;
    }
    const float own = logits.get(row, labels[row]) - largest;
    const float loss = logf(sums.exponentials) - own;
    return smoothing == 0 ? loss : loss + smoothing * (own - sums.logits / static_cast<float>(classes));
  }

  CNNBENCH_DEVICE void write_gradients(int row, int first, int step, float largest, Sums sums) const {
    const int label = labels[row];
    const float weight = *dloss / static_cast<float>(rows);
    for (int c = first; c < classes; c += step) {
      const float target = (c == label ? 1 - smoothing : 0) + smoothing / static_cast<float>(classes);
      const float share = expf(logits.get(row, c) - largest) / sums.exponentials;
      dlogits.set(row, c, label < 0 ? 0 : weight * (share - target));
    }
  }
};

// A block for each row, which suits a classifier's few rows of many classes.
struct CrossEntropy : LossKernel {
  static constexpr int kPhases = 3;
  static constexpr int kSharedFloats = 3 * kBlockThreads;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int row = thread.block;
    float* maxima = thread.shared;
    float* exponentials = maxima + kBlockThreads;
    float* plain_sums = exponentials + kBlockThreads;
    const int busy = classes < kBlockThreads ? classes : kBlockThreads;
    if (thread.index >= busy) {
      return;
    }
    if (thread.phase == 0) {
      maxima[thread.index] = largest_of(row, thread.index, kBlockThreads);
      return;
    }
    float largest = -INFINITY;
    for (int other = 0; other < busy; ++other) {
      largest = fmaxf(largest, maxima[other]);
    }
    if (thread.phase == 1) {
      const Sums own = sums_of(row, thread.index, kBlockThreads, largest);
      exponentials[thread.index] = own.exponentials;
      plain_sums[thread.index] = own.logits;
      return;
    }
    Sums sums;
    for (int other = 0; other < busy; ++other) {
      sums.exponentials += exponentials[other];
      sums.logits += plain_sums[other];
    }
    if (losses == nullptr) {
      write_gradients(row, thread.index, kBlockThreads, largest, sums);
    } else if (thread.index == 0) {
      losses[row] = loss_of(row, largest, sums);
    }
  }
};

// A thread for each row, which suits a segmentation's many rows of few classes.
struct PixelCrossEntropy : LossKernel {
  static constexpr int kPhases = 2;
  static constexpr int kSharedFloats = kBlockThreads;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (thread.phase == 1) {
      if (losses != nullptr && thread.index == 0) {
        losses[thread.block] = thread.sum_of_shared();
      }
      return;
    }
    thread.shared[thread.index] = 0;
    if (thread.number() >= rows) {
      return;
    }
    const auto row = static_cast<int>(thread.number());
    const float largest = largest_of(row, 0, 1);
    const Sums sums = sums_of(row, 0, 1, largest);
    if (losses == nullptr) {
      write_gradients(row, 0, 1, largest, sums);
    } else {
      thread.shared[thread.index] = loss_of(row, largest, sums);
    }
  }
};

}  // namespace cnnbench::engines::cuda
