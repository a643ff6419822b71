#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/thread_pool.h"
#include "engines/cpu/simd/channels.h"

namespace cnnbench::engines::cpu {

// Some rows and channels of a matrix.
struct Patch {
  Range rows;
  Range channels;
  bool cached = false;

  Rows of(Rows matrix) const { return matrix.from(rows.begin, channels.begin); }
  simd::Extent extent() const { return {rows.size(), channels.size(), cached}; }
};

// Two sums for each channel of a matrix. A patch is summed in single precision, and added to the totals of
// its band of rows in double. The bands are added in a fixed order, so the result does not depend on which
// thread took which.
class ChannelSums {
 public:
  // The patches of one band and channel come from one thread, in order.
  struct Share {
    int64_t band = 0;
    bool opens_band = false;
    Patch patch;  // of up to kMostRows
  };

  static constexpr int64_t kMostRows = 1024;  // bounds the rounding error of a patch

  ChannelSums(simd::Extent extent, ThreadPool& pool);

  int64_t bands() const { return bands_; }
  int64_t scratch_bytes() const { return 2 * bands_ * step_ * int64_t{sizeof(double)}; }

  // Calls body(share) over the whole matrix, in parallel.
  template <typename Body>
  void for_each_share(const Body& body) const {
    pool_.run(bands_, [&](int64_t task, int /*thread*/) {
      // Backwards: the end of the tensor is still in the cache, and the next pass wants its beginning there.
      const int64_t band = bands_ - 1 - task;
      const Range rows = even_part(extent_.rows, bands_, band);
      for (int64_t first = rows.begin; first < rows.end; first += kMostRows) {
        body(Share{band,
                   first == rows.begin,
                   {{first, std::min(first + kMostRows, rows.end)}, {0, extent_.channels}}});
      }
    });
  }

  // The sums of x and of its square.
  void add_moments(const Share& share, Rows x, std::byte* scratch) const;
  // Those of simd::sum_norm_gradient().
  void add_norm_gradient(const Share& share, const simd::NormGradient& norm, Rows masked,
                         std::byte* scratch) const;

  // Calls finish(channel, first total, second total).
  template <typename Finish>
  void conclude(std::byte* scratch, const Finish& finish) const {
    pool_.run_ranges(extent_.channels, kLineChannels, [&](Range channels) {
      add_bands(channels, scratch);
      for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
        finish(channel, totals(scratch, 0)[channel], totals(scratch, 0)[step_ + channel]);
      }
    });
  }

 private:
  static constexpr int64_t kLineChannels =
      32;  // whole pairs of cache lines, which the hardware fetches together

  double* totals(std::byte* scratch, int64_t band) const {
    return reinterpret_cast<double*>(scratch) + 2 * band * step_;
  }
  template <typename SumPatch>
  void add(const Share& share, std::byte* scratch, const SumPatch& sum_patch) const;
  void add_bands(Range channels, std::byte* scratch) const;

  simd::Extent extent_;
  ThreadPool& pool_;
  int64_t step_;
  int64_t bands_;
};

}  // namespace cnnbench::engines::cpu
