#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

namespace cnnbench::engines {

// The most that a device does in a second. Empty where that is not known.
struct Peaks {
  std::optional<double> flops;
  std::optional<double> bytes;             // to and from main memory
  std::map<int64_t, double> cached_bytes;  // the same on less data, by its size

  // For a kernel that touches so many bytes. Sizes are measured up to where caches no longer matter.
  double bytes_on(int64_t size) const {
    auto known = cached_bytes.upper_bound(size);
    known = known == cached_bytes.begin() ? known : std::prev(known);
    double best = bytes.value_or(0);
    for (; known != cached_bytes.end(); ++known) {
      best = std::max(best, known->second);
    }
    return best;
  }
};

}  // namespace cnnbench::engines
