#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

namespace cnnbench::inline base {
namespace {

// The value that would stand at `rank` (from 0) if two ascending sequences were merged.
template <typename First, typename Second>
double value_in_union(const First& first, int64_t first_size, const Second& second, int64_t second_size,
                      int64_t rank) {
  // Bisects for how many of the rank + 1 smallest values come from `first`.
  int64_t low = std::max<int64_t>(0, rank + 1 - second_size);
  int64_t high = std::min(rank + 1, first_size);
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (first(middle) < second(rank - middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  constexpr double kNone = -std::numeric_limits<double>::infinity();
  return std::max(low > 0 ? first(low - 1) : kNone, low <= rank ? second(rank - low) : kNone);
}

template <typename ValueAt>
double middle_of(const ValueAt& value_at, int64_t size) {
  return (value_at((size - 1) / 2) + value_at(size / 2)) / 2;
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return middle_of([&](int64_t rank) { return values[rank]; }, std::ssize(values));
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return quantile_of_sorted(values, share);
}

double quantile_of_sorted(std::span<const double> sorted, double share) {
  const double rank = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], rank - std::floor(rank));
}

void RunningMedian::add(double value) {
  recent_.insert(std::ranges::upper_bound(recent_, value), value);
  if (recent_.size() * recent_.size() > settled_.size()) {
    const auto seam = settled_.insert(settled_.end(), recent_.begin(), recent_.end());
    std::inplace_merge(settled_.begin(), seam, settled_.end());
    recent_.clear();
  }
}

int64_t RunningMedian::size() const { return std::ssize(settled_) + std::ssize(recent_); }

double RunningMedian::value_at(int64_t rank) const {
  return value_in_union([&](int64_t i) { return settled_[i]; }, std::ssize(settled_),
                        [&](int64_t i) { return recent_[i]; }, std::ssize(recent_), rank);
}

double RunningMedian::median() const {
  return middle_of([&](int64_t rank) { return value_at(rank); }, size());
}

double RunningMedian::median_absolute_deviation() const {
  // Read outwards from the median, the deviations of each half ascend.
  const double centre = median();
  const int64_t half = size() / 2;
  const auto below = [&](int64_t i) { return centre - value_at(half - 1 - i); };
  const auto above = [&](int64_t i) { return value_at(half + i) - centre; };
  return middle_of([&](int64_t rank) { return value_in_union(below, half, above, size() - half, rank); },
                   size());
}

}  // namespace cnnbench::inline base
