#include "engines/cpu/peaks.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/clock.h"
#include "base/resources.h"
#include "engines/cpu/conv_gemm/panels.h"
#include "engines/cpu/rows.h"

namespace cnnbench::engines::cpu {
namespace {

// Trials of a millisecond or two, so that some fall between the turns of a competing process.
constexpr int kPeakTrials = 16;

template <typename Trial>
double least_seconds_of(const Trial& trial) {
  double least = INFINITY;
  for (int index = 0; index < kPeakTrials; ++index) {
    const Stopwatch stopwatch;
    trial(index);
    least = std::min(least, stopwatch.seconds());
  }
  return least;
}

double arithmetic_rate(ThreadPool& pool, bool pairs) {
  constexpr int64_t kDepth = 96;
  constexpr int64_t kRows = 4 * simd::kTileRows;
  constexpr int64_t kRepeats = 40;
  const int64_t tasks = 40 * pool.threads();  // many, so that a slower core takes fewer, as in a real kernel
  const int64_t width = simd::panel_width();
  const int64_t floats = (kDepth + kRows) * width + kRows * kDepth;
  const Arena arena(float_bytes(floats * pool.threads()));
  auto* const operands = reinterpret_cast<float*>(arena.data());
  // Not zeros, which draw less power and so may run at a higher clock.
  std::generate_n(operands, floats * pool.threads(), [i = 0]() mutable { return 1 / (1.5F + i++ % 61); });
  const auto multiply = [&](int64_t /*task*/, int thread) {
    float* const b = operands + thread * floats;
    float* const c = b + kDepth * width;
    const simd::PanelProduct product{.rows = kRows,
                                     .depth = kDepth,
                                     .columns = width,
                                     .pairs = pairs,
                                     .a = {.data = c + kRows * width, .row_step = kDepth},
                                     .b = b,
                                     .b_step = width,
                                     .c = c,
                                     .c_step = width};
    for (int64_t repeat = 0; repeat < kRepeats; ++repeat) {
      multiply_panel(product);
    }
  };
  return static_cast<double>((pairs ? 4 : 2) * kRows * kDepth * width * kRepeats * tasks) /
         least_seconds_of([&](int /*trial*/) { pool.run(tasks, multiply); });
}

// Of y += x on `part_bytes` of each. With `parts` of them, each trial takes the next, which the others have
// driven out of the caches.
double memory_rate(ThreadPool& pool, std::byte* tensors, int64_t part_bytes, int64_t parts) {
  constexpr int64_t kChannels = 256;
  const simd::Extent part{.rows = part_bytes / float_bytes(kChannels), .channels = kChannels};
  return 3 * static_cast<double>(part_bytes) / least_seconds_of([&](int trial) {
           const Rows x = Rows{.data = tensors, .pitch = kChannels}.from(trial % parts * part.rows);
           const Rows y = x.from(parts * part.rows);
           run_epilogue(pool, x, {.addend = y}, part, y);
         });
}

}  // namespace

PeakMeter::PeakMeter(ThreadPool& pool, Precision precision)
    : pool_(pool),
      precision_(precision),
      // A server's last-level cache has up to 12 MiB for each core.
      tensor_bytes_(int64_t{std::max(256, 16 * pool.threads())} << 20) {
  if (available_memory().bytes > 3 * tensor_bytes_) {
    std::byte* const data = tensors_.emplace(2 * tensor_bytes_).data();
    // In parallel, so that the pages are spread over the NUMA nodes as a network's are.
    pool.run_ranges(2 * tensor_bytes_, 2 << 20,
                    [&](Range part) { std::memset(data + part.begin, 0, part.size()); });
  }
}

void PeakMeter::measure() {
  const bool pairs = precision_ == Precision::kBf16 && simd::multiplies_pairs();
  if (precision_ == Precision::kFp32 || pairs) {
    peaks_.flops = std::max(peaks_.flops.value_or(0), arithmetic_rate(pool_, pairs));
  }
  if (tensors_) {
    peaks_.bytes = std::max(peaks_.bytes.value_or(0),
                            memory_rate(pool_, tensors_->data(), tensor_bytes_ / kPeakTrials, kPeakTrials));
    for (int64_t size = 64 << 10; size <= tensor_bytes_; size *= 4) {
      double& best = peaks_.cached_bytes[size];
      best = std::max(best, memory_rate(pool_, tensors_->data(), size / 2, 1));
    }
  }
}

}  // namespace cnnbench::engines::cpu
