#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

// How the kernels cut their work into tasks.

namespace cnnbench::engines::cpu {

constexpr int64_t float_bytes(int64_t floats) { return floats * int64_t{sizeof(float)}; }

// For passes that memory limits: long enough for the hardware to prefetch, and to outweigh claiming a task.
constexpr int64_t kFloatsPerTask = 1 << 15;

inline int64_t rows_per_task(int64_t channels) { return divide_up(kFloatsPerTask, channels); }

// The same, but fewer where that is needed to give each thread some.
inline int64_t rows_per_task(int64_t rows, int64_t channels, const ThreadPool& pool) {
  constexpr int64_t kFewestFloats = 1 << 11;
  return std::clamp(rows / (4 * int64_t{pool.threads()}), divide_up(kFewestFloats, channels),
                    rows_per_task(channels));
}

// Enough tasks that a thread which falls behind leaves little for the others to wait on.
constexpr int64_t kTasksPerThread = 16;
inline int64_t balanced_tasks(const ThreadPool& pool) { return kTasksPerThread * pool.threads(); }

// Calls body(range) on a few long pieces of [0, total), for work that gains from going on where it left off.
template <typename Body>
void run_in_parts(ThreadPool& pool, int64_t total, const Body& body) {
  const int64_t parts = std::min(total, 4 * int64_t{pool.threads()});
  pool.run(parts, [&](int64_t part, int /*thread*/) { body(even_part(total, parts, part)); });
}

}  // namespace cnnbench::engines::cpu
