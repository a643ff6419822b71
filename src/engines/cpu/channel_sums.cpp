#include "engines/cpu/channel_sums.h"

#include <array>

#include "engines/cpu/tasks.h"

namespace cnnbench::engines::cpu {
namespace {

constexpr int64_t kFewestRows = 32;
constexpr int64_t kMostChannels = 2048;
using Channels = std::array<float, kMostChannels>;

}  // namespace

ChannelSums::ChannelSums(simd::Extent extent, ThreadPool& pool)
    : extent_(extent),
      pool_(pool),
      step_(round_up(extent.channels, kLineChannels)),
      bands_(std::min(balanced_tasks(pool), divide_up(extent.rows, kFewestRows))) {}

// sum_patch(patch, firsts, seconds) adds to the totals of the patch's channels.
template <typename SumPatch>
void ChannelSums::add(const Share& share, std::byte* scratch, const SumPatch& sum_patch) const {
  const Range channels = share.patch.channels;
  double* firsts = totals(scratch, share.band);
  if (share.opens_band) {
    std::fill_n(firsts + channels.begin, channels.size(), 0);
    std::fill_n(firsts + step_ + channels.begin, channels.size(), 0);
  }
  for (int64_t first = channels.begin; first < channels.end; first += kMostChannels) {
    sum_patch(
        Patch{share.patch.rows, {first, std::min(first + kMostChannels, channels.end)}, share.patch.cached},
        firsts + first, firsts + step_ + first);
  }
}

void ChannelSums::add_moments(const Share& share, Rows x, std::byte* scratch) const {
  add(share, scratch, [&](const Patch& patch, double* totals, double* total_squares) {
    alignas(64) Channels pivot;  // the first row lies within a few deviations of the mean
    alignas(64) Channels sums;
    alignas(64) Channels squares;
    simd::copy_rows(patch.of(x), {1, patch.channels.size()}, Rows::of(pivot.data()));
    simd::sum_moments(patch.of(x), pivot.data(), patch.extent(), sums.data(), squares.data());
    const auto rows = static_cast<double>(patch.rows.size());
    for (int64_t c = 0; c < patch.channels.size(); ++c) {
      const double total = sums[c] + rows * pivot[c];
      totals[c] += total;
      total_squares[c] += squares[c] + pivot[c] * (sums[c] + total);
    }
  });
}

void ChannelSums::add_norm_gradient(const Share& share, const simd::NormGradient& norm, Rows masked,
                                    std::byte* scratch) const {
  add(share, scratch, [&](const Patch& patch, double* totals, double* total_products) {
    alignas(64) Channels sums;
    alignas(64) Channels products;
    simd::sum_norm_gradient(norm.from(patch.rows.begin, patch.channels.begin), patch.extent(), sums.data(),
                            products.data(), patch.of(masked));
    for (int64_t c = 0; c < patch.channels.size(); ++c) {
      totals[c] += sums[c];
      total_products[c] += products[c];
    }
  });
}

void ChannelSums::add_bands(Range channels, std::byte* scratch) const {
  double* sums = totals(scratch, 0);
  for (int64_t band = 1; band < bands_; ++band) {
    const double* terms = totals(scratch, band);
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      sums[c] += terms[c];
      sums[step_ + c] += terms[step_ + c];
    }
  }
}

}  // namespace cnnbench::engines::cpu
