#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/ops/functions.h"

// The work of the generic ops, in forms for which every engine has a kernel.

namespace cnnbench::graph {

enum class Arithmetic : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

// What becomes of one element of each operand.
struct Formula {
  enum class Kind : uint8_t {
    kCopy,        // a
    kFunction,    // function(a)
    kGradient,    // a * function'(b)
    kArithmetic,  // a + b, or the like
  };
  Kind kind = Kind::kCopy;
  Arithmetic arithmetic = Arithmetic::kAdd;
  UnaryFunction function;

  template <typename T>
  CNNBENCH_FORMULA T operator()(T a, T b) const {
    if (kind == Kind::kArithmetic) {
      switch (arithmetic) {
        case Arithmetic::kAdd:
          return a + b;
        case Arithmetic::kSubtract:
          return a - b;
        case Arithmetic::kMultiply:
          return a * b;
        case Arithmetic::kDivide:
          return a / b;
      }
    }
    if (kind != Kind::kCopy) {
      function.visit([&](auto f) { a = kind == Kind::kFunction ? f.value(a) : a * f.derivative(b); });
    }
    return a;
  }
};

// Maps a row-major index over some axes to an offset in a dense tensor. A step of 0 broadcasts.
struct Strides {
  static constexpr int kMostAxes = 6;
  int last = 0;  // the innermost axis
  int64_t sizes[kMostAxes] = {1};
  int64_t steps[kMostAxes] = {0};

  // Adds an inner axis. Axes merge where they can, so that kernels get long contiguous runs.
  void append(int64_t size, int64_t step) {
    if (size > 1) {
      const bool merges = sizes[last] == 1 || steps[last] == step * size;
      last += merges ? 0 : 1;
      sizes[last] = merges ? sizes[last] * size : size;
      steps[last] = step;
    }
  }

  CNNBENCH_FORMULA int64_t inner_size() const { return sizes[last]; }
  CNNBENCH_FORMULA int64_t inner_step() const { return steps[last]; }
  CNNBENCH_FORMULA int64_t offset(int64_t index) const {
    int64_t total = 0;
    for (int axis = last; axis > 0; --axis) {
      total += index % sizes[axis] * steps[axis];
      index /= sizes[axis];
    }
    return total + index * steps[0];
  }
};

// An engine runs most generic ops with two kernels, one for each of the forms below. In both, operand a is
// the node's first input and b its last, so they are the same tensor if it has only one.

// y[i] = formula(a[a.offset(i)], b[b.offset(i)])
struct Mapping {
  Formula formula;
  int64_t outputs = 0;
  Strides a;
  Strides b;

  // Whether output i reads element i of that input, whose memory it may then take.
  bool reads_in_order(size_t input) const {
    const Strides& strides = input == 0 ? a : b;
    return strides.sizes[0] == outputs && strides.steps[0] == 1;
  }
};

// y[i] = factor * the sum over j of a(i, j), or with `multiplies`, of a(i, j) * b(i, j)
struct Contraction {
  // Element (i, j) lies at kept.offset(i) + summed.offset(j).
  struct Factor {
    Strides kept;
    Strides summed;
  };
  int64_t outputs = 1;
  int64_t terms = 1;
  Factor a;
  Factor b;
  bool multiplies = false;
  bool maximum = false;  // the largest a(i, j) in place of the sum. A NaN wins.
  float factor = 1;
};

}  // namespace cnnbench::graph
