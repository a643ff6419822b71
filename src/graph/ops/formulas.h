#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// The arithmetic of the generic ops, written once for all engines. Each engine supplies the number type T: a
// double, a SIMD vector, a float in a GPU thread, or a TensorFlow tensor. A formula may use + - * /, float
// constants, exponential(), square_root() and sigmoid(). It must not branch on a T.

#ifdef __CUDACC__
#define CNNBENCH_FORMULA __device__ __forceinline__
#else
#define CNNBENCH_FORMULA inline
#endif

namespace cnnbench::graph {

template <std::floating_point T>
CNNBENCH_FORMULA T exponential(T x) {
  return std::exp(x);
}

template <std::floating_point T>
CNNBENCH_FORMULA T square_root(T x) {
  return std::sqrt(x);
}

// For a large negative x the exponential overflows to infinity, which gives the right limit, 0.
template <typename T>
CNNBENCH_FORMULA T sigmoid(T x) {
  return 1.0F / (1.0F + exponential(-x));
}

// A function of one element has a name, a value and a derivative, and is listed in UnaryFunction.

struct Exp {
  static constexpr const char* kName = "exp";
  static CNNBENCH_FORMULA auto value(auto x) { return exponential(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return exponential(x); }
};

struct Rsqrt {
  static constexpr const char* kName = "rsqrt";
  static CNNBENCH_FORMULA auto value(auto x) { return 1.0F / square_root(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return -0.5F * value(x) / x; }
};

struct Sigmoid {
  static constexpr const char* kName = "sigmoid";
  static CNNBENCH_FORMULA auto value(auto x) { return sigmoid(x); }
  // Not s * (1 - s), which rounds to 0 for a large x.
  static CNNBENCH_FORMULA auto derivative(auto x) { return sigmoid(x) * sigmoid(-x); }
};

struct Silu {
  static constexpr const char* kName = "silu";
  static CNNBENCH_FORMULA auto value(auto x) { return x * sigmoid(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return sigmoid(x) * (1.0F + x * sigmoid(-x)); }
};

// A std::variant of empty types that GPU code can visit.
template <typename... Functions>
struct OneFunctionOf {
  static constexpr int kCount = sizeof...(Functions);
  int index = 0;

  OneFunctionOf() = default;
  template <typename Function>
    requires(std::is_same_v<Function, Functions> || ...)
  constexpr OneFunctionOf(Function /*function*/) {  // NOLINT(*-explicit-*)
    static_cast<void>(((std::is_same_v<Function, Functions> || (++index, false)) || ...));
  }

  template <typename Use>
  CNNBENCH_FORMULA void visit(const Use& use) const {
    int position = 0;
    ((position++ == index ? use(Functions{}) : void()), ...);
  }
};

using UnaryFunction = OneFunctionOf<Exp, Rsqrt, Sigmoid, Silu>;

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
  float factor = 1;
};

}  // namespace cnnbench::graph
