#include "run/memory_check.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::run {
namespace {

constexpr const char* kNothingFits = "Not even a batch of 1 fits: free some memory, or raise that limit.";

// The largest batch below `too_large` that fits, or 0. Each trial plans a whole graph. The demand is nearly
// linear, so the line through the last two trials gives the next; should that not settle, halving takes over.
int64_t largest_batch(const MemoryDemand& demand, int64_t too_large, int64_t budget) {
  constexpr int kMostGuesses = 12;
  constexpr int64_t kMostGrowth = 16;  // keeps every trial near a size that fits
  int64_t fits = 0;
  double last_batch = 0;
  double last_bytes = 0;
  double guess = 1;
  for (int trials = 1; too_large - fits > 1; ++trials) {
    const int64_t highest = std::min(too_large - 1, kMostGrowth * fits + 1);
    const double batch =
        std::clamp(std::floor(guess), static_cast<double>(fits + 1), static_cast<double>(highest));
    const int64_t bytes = demand.bytes(static_cast<int64_t>(batch));
    (bytes <= budget ? fits : too_large) = static_cast<int64_t>(batch);

    const double slope = (static_cast<double>(bytes) - last_bytes) / (batch - last_batch);
    guess = slope > 0 && trials < kMostGuesses ? batch + static_cast<double>(budget - bytes) / slope
                                               : static_cast<double>(fits + too_large) / 2;
    last_batch = batch;
    last_bytes = static_cast<double>(bytes);
  }
  return fits;
}

// Follows the line through two small batches.
int64_t extrapolate_bytes(const MemoryDemand& demand, int64_t small_batch, int64_t batch_size) {
  const int64_t start = demand.bytes(small_batch);
  const int64_t slope = (demand.bytes(2 * small_batch) - start) / small_batch;
  constexpr double kLargestCount = 9e18;  // just within int64_t
  const double growth = static_cast<double>(slope) * static_cast<double>(batch_size - small_batch);
  return static_cast<int64_t>(std::min(static_cast<double>(start) + growth, kLargestCount));
}

}  // namespace

void require_memory(const MemoryDemand& demand, int64_t batch_size, const MemoryBudget& budget) {
  if (budget.bytes < demand.least_bytes) {
    throw RunError(formatted("any run needs more than {}, but {} is available, limited by {}. {}",
                             format_bytes(demand.least_bytes), format_bytes(budget.bytes), budget.limited_by,
                             kNothingFits));
  }
  const bool hopeless = batch_size > budget.bytes / demand.least_bytes_per_example;
  int64_t needed = hopeless ? 0 : demand.bytes(batch_size);
  if (!hopeless && needed <= budget.bytes) {
    return;
  }
  const int64_t largest = largest_batch(demand, batch_size, budget.bytes);
  if (hopeless) {
    needed = extrapolate_bytes(demand, largest + 1, batch_size);
  }
  const std::string remedy =
      largest > 0 ? formatted("The largest that fits is --{}={}.", demand.flag, largest) : kNothingFits;
  throw RunError(formatted("a batch of {} needs {}{} ({} bytes), but {} is available, limited by {}. {}",
                           batch_size, hopeless ? "about " : "", format_bytes(needed), needed,
                           format_bytes(budget.bytes), budget.limited_by, remedy));
}

}  // namespace cnnbench::run
