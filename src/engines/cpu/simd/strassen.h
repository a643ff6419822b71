#pragma once

#include <cstdint>
#include <span>

#include "engines/cpu/simd/gemm.h"

// One level of Strassen's method, in fp32: with A, B and C cut into quarters, C = A * B takes seven products
// of quarters instead of eight.

namespace cnnbench::engines::simd {

constexpr int64_t kStrassenProducts = 7;

// A matrix whose rows come in pairs, the first of each from the upper quarters and the second from the lower.
// Which rows and columns make up a quarter is free, as long as A, B and C agree.
struct Quartered {
  Rows matrix;
  std::span<const int64_t> rows;  // of the matrix
  int64_t columns = 0;            // of a quarter, in whole panels
  int64_t right = 0;              // floats from a left quarter's element to the right one's
};

// Seven matrices, each as large as a quarter.
struct Sevenfold {
  float* data = nullptr;
  int64_t pitch = 0;  // from one row to the next
  int64_t step = 0;   // from one matrix to the next
};

enum class Factor : uint8_t { kA, kTransposedA, kB };

// Makes the sums of quarters that are multiplied.
void split_quarters(Factor factor, const Quartered& source, const Sevenfold& sums);

// C = epilogue(the quarters that the products add up to). The addend has the rows of C.
void join_quarters(const Sevenfold& products, const EpilogueData& epilogue, const Quartered& c);

// Memory to draw into the cache while the arithmetic goes on. It is never read, so it need not be valid.
struct Wanted {
  Rows start;  // may be empty
  int64_t rows = 0;
  int64_t columns = 0;
};

// C = A * B, or C += A * B, seven times. B and C are one panel wide, and dense. Each product fetches the next
// one's A if that is transposed, and else its B: the larger of the two in the kernels that call this.
struct SevenProducts {
  int64_t rows = 0;
  int64_t depth = 0;
  Sevenfold a;
  bool transposed_a = false;
  Sevenfold b;
  Sevenfold c;
  bool accumulate = false;
};

void multiply_seven(const SevenProducts& products, std::span<const Wanted> wanted);

}  // namespace cnnbench::engines::simd
