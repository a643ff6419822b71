#pragma once

#include "engines/cuda/kernels/threads.h"
#include "engines/vocabulary.h"
#include "graph/ops/formulas.h"

// The kernels of the generic ops. They take dense tensors of any types, and move one element at a time.

namespace cnnbench::engines::cuda {

// A thread for each output.
struct MapElements : KernelDefaults {
  Mapping work;
  Rows a;
  Rows b;
  Rows y;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (const int64_t i = thread.number(); i < work.outputs) {
      y.set(0, i, work.formula(a.get(0, work.a.offset(i)), b.get(0, work.b.offset(i))));
    }
  }
};

// A thread for each output and part. Part p takes the terms p, p + parts, and so on.
struct ContractElements : KernelDefaults {
  Contraction work;
  int64_t parts = 1;
  Rows a;
  Rows b;
  float* sums = nullptr;  // [parts, outputs]

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (thread.number() >= parts * work.outputs) {
      return;
    }
    const int64_t a_first = work.a.kept.offset(thread.number() % work.outputs);
    const int64_t b_first = work.b.kept.offset(thread.number() % work.outputs);
    float sum = work.maximum ? -INFINITY : 0;
    for (int64_t j = thread.number() / work.outputs; j < work.terms; j += parts) {
      const float term = a.get(0, a_first + work.a.summed.offset(j));
      if (work.maximum) {
        sum = term > sum || std::isnan(term) ? term : sum;
      } else {
        sum += work.multiplies ? term * b.get(0, b_first + work.b.summed.offset(j)) : term;
      }
    }
    sums[thread.number()] = sum * work.factor;
  }
};

// A thread for each element of y. See Resample::Taps.
struct ResampleAxis : KernelDefaults {
  int64_t elements = 0;
  int64_t inner = 0;  // elements from one position to the next
  int64_t inputs = 0;
  int64_t outputs = 0;
  const int32_t* starts = nullptr;
  const int32_t* sources = nullptr;
  const float* weights = nullptr;
  Rows x;
  Rows y;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int64_t i = thread.number();
    if (i >= elements) {
      return;
    }
    const int64_t line = i / inner;
    const int64_t position = line % outputs;
    const int64_t first = line / outputs * inputs * inner + i % inner;
    float sum = 0;
    for (int32_t tap = starts[position]; tap < starts[position + 1]; ++tap) {
      sum += weights[tap] * x.get(0, first + sources[tap] * inner);
    }
    y.set(0, i, sum);
  }
};

struct TableLookup : KernelDefaults {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t count = 0;
  const int32_t* indices = nullptr;
  Rows table;     // [rows, width]
  Rows gathered;  // [count, width]
};

// A thread for each element of `gathered`.
struct GatherRows : TableLookup {
  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (const int64_t i = thread.number(); i < count * width) {
      const int64_t row = indices[i / width];
      gathered.set(0, i, row >= 0 && row < rows ? table.get(0, row * width + i % width) : NAN);
    }
  }
};

// Gather's gradient. A thread owns one column of every `owners`-th row and scans all the indices. That needs
// no atomics, so the sums have a fixed order.
struct ScatterRows : TableLookup {
  int64_t owners = 1;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int64_t column = thread.number() % width;
    const int64_t owner = thread.number() / width;
    if (owner >= owners) {
      return;
    }
    for (int64_t row = owner; row < rows; row += owners) {
      table.set(0, row * width + column, 0);
    }
    for (int64_t i = 0; i < count; ++i) {
      if (const int64_t row = indices[i]; row >= 0 && row < rows && row % owners == owner) {
        table.set(0, row * width + column,
                  table.get(0, row * width + column) + gathered.get(0, i * width + column));
      }
    }
  }
};

}  // namespace cnnbench::engines::cuda
