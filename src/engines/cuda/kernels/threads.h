#pragma once

#include "engines/cuda/kernels/numbers.h"

// A kernel is a struct of arguments with a body, run<Pack>(thread). The body is called once for each phase,
// and a block's threads wait for each other between those. Since only shared memory lasts from one phase to
// the next, a host can run the threads one after another.

namespace cnnbench::engines::cuda {

constexpr int kBlockThreads = 256;

struct Thread {
  int block = 0;
  int index = 0;  // in its block
  int phase = 0;
  float* shared = nullptr;

  CNNBENCH_DEVICE int64_t number() const { return int64_t{block} * kBlockThreads + index; }
  // Of the first float of each of the block's threads.
  CNNBENCH_DEVICE float sum_of_shared() const {
    float sum = 0;
    for (int other = 0; other < kBlockThreads; ++other) {
      sum += shared[other];
    }
    return sum;
  }
};

// What a kernel does not say otherwise.
struct KernelDefaults {
  static constexpr int kPhases = 1;
  static constexpr int kSharedFloats = 1;
  static constexpr bool kHasWideForms = false;
  static constexpr int kBlocksPerProcessor = 4;  // that fit at once, which limits its registers
};

// Spreads [rows, channels] over blocks so that a thread keeps its channels, and their factors, in registers.
// A block is `width` packs wide and `height` rows high; `tiles` of them cover a row, and `parts` take turns
// down the rows.
struct Sweep {
  int64_t rows = 0;
  int channels = 0;
  int width = 0;
  int height = 0;
  int tiles = 0;
  int parts = 0;

  CNNBENCH_DEVICE int part(const Thread& thread) const { return thread.block / tiles % parts; }

  // The first of the thread's channels, or -1 if it has none.
  template <typename Pack>
  CNNBENCH_DEVICE int channel(const Thread& thread) const {
    const int first = (thread.block % tiles * width + thread.index % width) * Pack::kLanes;
    return thread.index < width * height && first < channels ? first : -1;
  }

  template <typename Body>
  CNNBENCH_DEVICE void for_rows(const Thread& thread, const Body& body) const {
    for (int64_t row = part(thread) * height + thread.index / width; row < rows; row += parts * height) {
      body(row);
    }
  }

  // Calls use(row, load(row)), with the loads of several rows under way at once. The compiler could not
  // arrange that, since an output may lie over an input.
  template <int kAhead, typename Load, typename Use>
  CNNBENCH_DEVICE void stream_rows(const Thread& thread, const Load& load, const Use& use) const {
    const int64_t step = parts * height;
    for (int64_t row = part(thread) * height + thread.index / width; row < rows; row += kAhead * step) {
      decltype(load(row)) loaded[kAhead] = {};
      CNNBENCH_UNROLL
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        if (row + ahead * step < rows) {
          loaded[ahead] = load(row + ahead * step);
        }
      }
      CNNBENCH_UNROLL
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        if (row + ahead * step < rows) {
          use(row + ahead * step, loaded[ahead]);
        }
      }
    }
  }
};

struct SweepKernel : KernelDefaults {
  static constexpr bool kHasWideForms = true;
  Sweep sweep;
};

// A kernel that sums each channel over its part of the rows. FinishSums then adds the parts in a fixed order,
// so that a run repeats exactly.
struct SummingKernel : SweepKernel {
  static constexpr int kPhases = 2;
  static constexpr int kMostSums = 2;
  static constexpr int kSharedFloats = kMostSums * 8 * kBlockThreads;
  static constexpr int kBlocksPerProcessor = 2;
  float* partial_sums = nullptr;  // [parts, sums, channels]

  template <typename Pack>
  CNNBENCH_DEVICE void share(const Thread& thread, int sum, const typename Pack::Floats& values) const {
    for_lanes<Pack>([&](int lane) {
      thread.shared[(sum * Pack::kLanes + lane) * kBlockThreads + thread.index] = values.lane[lane];
    });
  }

  // The second phase: the block's `count` sums become those from `first` on, of the part's `total`.
  template <typename Pack>
  CNNBENCH_DEVICE void add_shared(const Thread& thread, int first, int count, int total) const {
    for (int item = thread.index; item < count * Pack::kLanes * sweep.width; item += kBlockThreads) {
      const int column = item % sweep.width;
      const int line = item / sweep.width;
      const int channel =
          (thread.block % sweep.tiles * sweep.width + column) * Pack::kLanes + line % Pack::kLanes;
      if (channel < sweep.channels) {
        float sum = 0;
        for (int row = 0; row < sweep.height; ++row) {
          sum += thread.shared[line * kBlockThreads + row * sweep.width + column];
        }
        const int64_t place = sweep.part(thread) * total + first + line / Pack::kLanes;
        partial_sums[place * sweep.channels + channel] = sum;
      }
    }
  }
};

// Up to three loads of one row.
template <typename Pack>
struct Loaded {
  typename Pack::Raw first;
  typename Pack::Raw second;
  typename Pack::Raw third;
};

// Zeros if the tensor is absent.
template <typename Pack>
CNNBENCH_DEVICE typename Pack::Raw load_if_present(const Rows& rows, int64_t row, int channel) {
  return rows.data != nullptr ? Pack::load(rows, row, channel) : typename Pack::Raw{};
}

}  // namespace cnnbench::engines::cuda
