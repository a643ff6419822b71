#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "engines/cpu/simd/channels.h"
#include "engines/cpu/tasks.h"
#include "engines/host/kernel.h"

// For the kernels that see a tensor as a [rows, channels] matrix.

namespace cnnbench::cpu {

inline simd::Extent extent_of(const Shape& shape) {
  return shape.rank() == 0 ? simd::Extent{1, 1} : simd::Extent{shape.rows(), shape.channels()};
}

// Calls body(first element, extent) on bands of rows, in parallel.
template <typename Body>
void for_each_band(ThreadPool& pool, simd::Extent extent, const Body& body) {
  pool.run_ranges(extent.rows, rows_per_task(extent.channels), [&](Range rows) {
    body(rows.begin * extent.channels, simd::Extent{rows.size(), extent.channels});
  });
}

// y = epilogue(x)
inline void run_epilogue(ThreadPool& pool, const float* x, const EpilogueData& epilogue, simd::Extent extent,
                         float* y) {
  for_each_band(pool, extent, [&](int64_t first, simd::Extent band) {
    simd::apply_epilogue(x + first, epilogue.at(first), band, y + first);
  });
}

// For a kernel that reads each element before it writes the same one: leave to overwrite the addend, or else
// one of these inputs, with the first output.
inline std::vector<Overwrite> elementwise_overwrites(const Node& node, std::initializer_list<size_t> inputs) {
  std::vector<Overwrite> overwrites;
  if (node.epilogue.addend) {
    overwrites.push_back({.output = node.outputs[0], .input = *node.epilogue.addend});
  }
  for (const size_t input : inputs) {
    overwrites.push_back({.output = node.outputs[0], .input = node.inputs[input]});
  }
  return overwrites;
}

// Two sums for each channel. Bands of rows are summed in single precision, and the bands in double and in a
// fixed order, so the result does not depend on which thread took which.
class ChannelSums {
 public:
  ChannelSums(simd::Extent extent, ThreadPool& pool)
      : extent_(extent),
        pool_(pool),
        step_(round_up(extent.channels, kLineFloats)),
        bands_(std::max(divide_up(extent.rows, kMostRows),
                        std::min(balanced_tasks(pool), divide_up(extent.rows, kFewestRows)))) {}

  int64_t scratch_floats() const { return 2 * bands_ * step_; }

  // sum_band(first element, extent, firsts, seconds) writes a band's sums, and finish(channel, first, second)
  // takes a channel's totals.
  template <typename SumBand, typename Finish>
  void run(float* scratch, const SumBand& sum_band, const Finish& finish) const {
    pool_.run(bands_, [&](int64_t task, int /*thread*/) {
      // Backwards: the end of the tensor is still in the cache, and the next pass wants its beginning there.
      const int64_t band = bands_ - 1 - task;
      const Range rows = even_part(extent_.rows, bands_, band);
      float* sums = scratch + 2 * band * step_;
      sum_band(rows.begin * extent_.channels, simd::Extent{rows.size(), extent_.channels}, sums,
               sums + step_);
    });
    pool_.run_ranges(extent_.channels, kLineFloats, [&](Range channels) {
      std::array<double, kLineFloats> firsts{};
      std::array<double, kLineFloats> seconds{};
      for (int64_t band = 0; band < bands_; ++band) {
        const float* sums = scratch + 2 * band * step_ + channels.begin;
        for (int64_t i = 0; i < channels.size(); ++i) {
          firsts[i] += sums[i];
          seconds[i] += sums[step_ + i];
        }
      }
      for (int64_t i = 0; i < channels.size(); ++i) {
        finish(channels.begin + i, firsts[i], seconds[i]);
      }
    });
  }

 private:
  static constexpr int64_t kLineFloats = 32;  // two cache lines, which the hardware fetches as a pair
  static constexpr int64_t kFewestRows = 32;
  static constexpr int64_t kMostRows = 1024;  // bounds the rounding error of a band

  simd::Extent extent_;
  ThreadPool& pool_;
  int64_t step_;
  int64_t bands_;
};

}  // namespace cnnbench::cpu
