#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/resources.h"

namespace cnnbench::run {

// For what no plan counts: code, generated kernels, the self-check, the allocator's slack.
inline constexpr int64_t kMemoryMarginBytes = int64_t{128} << 20;

struct MemoryDemand {
  std::function<int64_t(int64_t batch_size)> bytes;  // grows with the batch size
  // A floor on each example's share. Batches that fail on this alone are never passed to bytes(), which may
  // overflow on them or be slow.
  int64_t least_bytes_per_example = 1;
  // What any run needs. With less, bytes() itself may run out of memory, inside a library that then crashes.
  int64_t least_bytes = 0;
  std::string_view flag = "batch_size";  // that sets this batch's size
};

// Throws a RunError that gives the bytes needed, the budget and the largest batch that fits.
void require_memory(const MemoryDemand& demand, int64_t batch_size, const MemoryBudget& budget);

}  // namespace cnnbench::run
