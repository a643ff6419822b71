#include "formats/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/wire_writer.h"

namespace cnnbench {
namespace {

enum HistogramField : uint8_t { kMinimum = 1, kMaximum, kCount, kSum, kSumOfSquares, kLimits, kCounts };

constexpr int kDroppedBits = 20;
constexpr uint32_t kBuckets = 1U << (32 - kDroppedBits);
constexpr uint32_t kSignBit = 1U << 31;

// An integer that rises with the value, and the way back.
uint32_t rank_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return bits >= kSignBit ? ~bits : bits | kSignBit;
}

float value_of(uint32_t rank) { return std::bit_cast<float>(rank >= kSignBit ? rank - kSignBit : ~rank); }

}  // namespace

Histogram::Histogram() : counts_(kBuckets) {}

void Histogram::add(float value) {
  if (std::isfinite(value)) {
    ++counts_[rank_of(value) >> kDroppedBits];
    smallest_ = std::min(smallest_, value);
    largest_ = std::max(largest_, value);
    sum_ += value;
    sum_of_squares_ += double{value} * value;
  }
}

std::string Histogram::serialize() const {
  // A bucket is given by its upper limit alone, so a run of empty ones is kept as one.
  std::vector<double> limits;
  std::vector<double> counts;
  double total = 0;
  for (uint32_t bucket = 0; bucket + 1 < kBuckets; ++bucket) {
    if (counts_[bucket] > 0 || (total > 0 && counts_[bucket + 1] > 0)) {
      limits.push_back(std::min(value_of((bucket + 1) << kDroppedBits), std::numeric_limits<float>::max()));
      total += counts.emplace_back(counts_[bucket]);
    }
  }
  return WireWriter()
      .add_double(kMinimum, smallest_)
      .add_double(kMaximum, largest_)
      .add_double(kCount, total)
      .add_double(kSum, sum_)
      .add_double(kSumOfSquares, sum_of_squares_)
      .add_doubles(kLimits, limits)
      .add_doubles(kCounts, counts)
      .bytes();
}

}  // namespace cnnbench
