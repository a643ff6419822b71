#pragma once

#include <optional>

#include "base/arena.h"
#include "base/thread_pool.h"
#include "engines/peaks.h"
#include "engines/precision.h"

namespace cnnbench::engines::cpu {

// Finds what the pool's threads can do at best: our register tile on operands in the first-level cache, and
// y += x on data of many sizes, up to far more than the caches hold.
class PeakMeter {
 public:
  PeakMeter(ThreadPool& pool, Precision precision);

  // Tries both once more, in about a quarter of a second.
  void measure();
  // The best so far. There is none for a precision that the tile lacks, or without memory to spare.
  const Peaks& peaks() const { return peaks_; }

 private:
  ThreadPool& pool_;
  Precision precision_;
  int64_t tensor_bytes_;
  std::optional<Arena> tensors_;  // x, then y
  Peaks peaks_;
};

}  // namespace cnnbench::engines::cpu
