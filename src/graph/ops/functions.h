#pragma once

#include <cmath>
#include <concepts>
#include <type_traits>

// Functions of one element, written once for all engines. Each engine supplies the number type T: a double, a
// SIMD vector, a float in a GPU thread, or a TensorFlow tensor. A formula may use + - * /, float constants
// and the building blocks below. It must not branch on a T.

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
CNNBENCH_FORMULA T logarithm(T x) {
  return std::log(x);
}

template <std::floating_point T>
CNNBENCH_FORMULA T square_root(T x) {
  return std::sqrt(x);
}

template <std::floating_point T>
CNNBENCH_FORMULA T error_function(T x) {
  return std::erf(x);
}

template <std::floating_point T>
CNNBENCH_FORMULA T hyperbolic_tangent(T x) {
  return std::tanh(x);
}

// A NaN stays one.
template <std::floating_point T>
CNNBENCH_FORMULA T clamped(T x, float low, float high) {
  return x < low ? T{low} : x > high ? T{high} : x;
}

// `above` and `otherwise` are each a T or a float. A NaN is not above.
template <std::floating_point T>
CNNBENCH_FORMULA T if_above(T x, float bound, std::type_identity_t<T> above,
                            std::type_identity_t<T> otherwise) {
  return x > bound ? above : otherwise;
}

// For a large negative x the exponential overflows to infinity, which gives the right limit, 0.
template <typename T>
CNNBENCH_FORMULA T sigmoid(T x) {
  return 1.0F / (1.0F + exponential(-x));
}

// `inside` where low < x < high, and else 0.
template <typename T>
CNNBENCH_FORMULA T if_between(T x, float low, float high, const auto& inside) {
  return if_above(x, low, if_above(-x, -high, inside, 0.0F), 0.0F);
}

// A function has a name, a value and a derivative, and is listed in UnaryFunction. It may have the settings
// `alpha`, or `alpha` and `beta`.

struct Abs {
  static constexpr const char* kName = "abs";
  static CNNBENCH_FORMULA auto value(auto x) { return if_above(x, 0, x, -x); }
  static CNNBENCH_FORMULA auto derivative(auto x) {
    return if_above(x, 0, 1.0F, if_above(-x, 0, -1.0F, 0.0F));
  }
};

// To [alpha, beta].
struct Clip {
  static constexpr const char* kName = "clip";
  float alpha = -1;
  float beta = 1;
  CNNBENCH_FORMULA auto value(auto x) const { return clamped(x, alpha, beta); }
  CNNBENCH_FORMULA auto derivative(auto x) const { return if_between(x, alpha, beta, 1.0F); }
};

struct Elu {
  static constexpr const char* kName = "elu";
  float alpha = 1;
  CNNBENCH_FORMULA auto value(auto x) const { return if_above(x, 0, x, alpha * (exponential(x) - 1.0F)); }
  CNNBENCH_FORMULA auto derivative(auto x) const { return if_above(x, 0, 1.0F, alpha * exponential(x)); }
};

struct Erf {
  static constexpr const char* kName = "erf";
  static CNNBENCH_FORMULA auto value(auto x) { return error_function(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) {
    return 1.12837917F * exponential(-(x * x));
  }  // 2/sqrt(pi)
};

struct Exp {
  static constexpr const char* kName = "exp";
  static CNNBENCH_FORMULA auto value(auto x) { return exponential(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return exponential(x); }
};

// x times the normal distribution's share below x (Hendrycks and Gimpel 2016).
struct Gelu {
  static constexpr const char* kName = "gelu";
  static CNNBENCH_FORMULA auto share(auto x) { return 0.5F * error_function(0.707106781F * x) + 0.5F; }
  static CNNBENCH_FORMULA auto value(auto x) { return x * share(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) {
    return share(x) + 0.398942280F * x * exponential(-0.5F * x * x);  // 1/sqrt(2 pi)
  }
};

// The same paper's approximation by tanh, with (1 + tanh(u)) / 2 written as sigmoid(2u).
struct GeluTanh {
  static constexpr const char* kName = "gelu_tanh";
  static constexpr float kLinear = 1.59576912F;  // 2 sqrt(2/pi)
  static constexpr float kCubic = kLinear * 0.044715F;
  static CNNBENCH_FORMULA auto value(auto x) {
    return x * sigmoid(x * (x * x * float{kCubic} + float{kLinear}));
  }
  static CNNBENCH_FORMULA auto derivative(auto unbounded) {
    const auto x = clamped(unbounded, -20, 20);  // beyond which it is 0 or 1, and x^3 could overflow
    const auto share = sigmoid(x * (x * x * float{kCubic} + float{kLinear}));
    return share + share * (1.0F - share) * x * (x * x * (3 * kCubic) + float{kLinear});
  }
};

struct HardSigmoid {
  static constexpr const char* kName = "hard_sigmoid";
  float alpha = 1.0F / 6;
  float beta = 0.5F;
  CNNBENCH_FORMULA auto value(auto x) const { return clamped(x * alpha + beta, 0, 1); }
  CNNBENCH_FORMULA auto derivative(auto x) const { return if_between(x * alpha + beta, 0, 1, alpha); }
};

struct HardSwish {
  static constexpr const char* kName = "hard_swish";
  static CNNBENCH_FORMULA auto value(auto x) { return x * clamped(x * (1.0F / 6) + 0.5F, 0, 1); }
  static CNNBENCH_FORMULA auto derivative(auto x) {
    return if_above(x, -3, if_above(-x, -3, x * (1.0F / 3) + 0.5F, 1.0F), 0.0F);
  }
};

struct LeakyRelu {
  static constexpr const char* kName = "leaky_relu";
  float alpha = 0.01F;
  CNNBENCH_FORMULA auto value(auto x) const { return if_above(x, 0, x, x * alpha); }
  CNNBENCH_FORMULA auto derivative(auto x) const { return if_above(x, 0, 1.0F, alpha); }
};

struct Log {
  static constexpr const char* kName = "log";
  static CNNBENCH_FORMULA auto value(auto x) { return logarithm(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return 1.0F / x; }
};

// 1 where x <= 0, and else 0. The gradient of a maximum finds the winners with it.
struct NotPositive {
  static constexpr const char* kName = "not_positive";
  static CNNBENCH_FORMULA auto value(auto x) { return if_above(x, 0, 0.0F, 1.0F); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return if_above(x, 0, 0.0F, 0.0F); }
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
  static CNNBENCH_FORMULA auto value(auto x) { return x / (1.0F + exponential(-x)); }
  static CNNBENCH_FORMULA auto derivative(auto x) {
    const auto share = sigmoid(x);
    return share + x * share * (1.0F - share);
  }
};

struct Softplus {
  static constexpr const char* kName = "softplus";
  static CNNBENCH_FORMULA auto value(auto x) {
    return if_above(x, 0, x, 0.0F) + logarithm(1.0F + exponential(-Abs::value(x)));
  }
  static CNNBENCH_FORMULA auto derivative(auto x) { return sigmoid(x); }
};

struct Sqrt {
  static constexpr const char* kName = "sqrt";
  static CNNBENCH_FORMULA auto value(auto x) { return square_root(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return 0.5F / square_root(x); }
};

struct Tanh {
  static constexpr const char* kName = "tanh";
  static CNNBENCH_FORMULA auto value(auto x) { return hyperbolic_tangent(x); }
  static CNNBENCH_FORMULA auto derivative(auto x) { return 4.0F * Sigmoid::derivative(2.0F * x); }
};

// A std::variant of functions that GPU code can visit.
template <typename... Functions>
struct OneFunctionOf {
  static constexpr int kCount = sizeof...(Functions);
  int index = 0;
  float alpha = 0;
  float beta = 0;

  OneFunctionOf() = default;
  template <typename Function>
    requires(std::is_same_v<Function, Functions> || ...)
  constexpr OneFunctionOf(Function function) {  // NOLINT(*-explicit-*)
    static_cast<void>(((std::is_same_v<Function, Functions> || (++index, false)) || ...));
    if constexpr (requires { function.alpha; }) {
      alpha = function.alpha;
    }
    if constexpr (requires { function.beta; }) {
      beta = function.beta;
    }
  }

  // Each function with its default settings.
  static constexpr OneFunctionOf at(int position) {
    const OneFunctionOf all[] = {Functions{}...};
    return all[position];
  }

  template <typename Use>
  CNNBENCH_FORMULA void visit(const Use& use) const {
    int position = 0;
    ((position++ == index ? use(with_settings(Functions{})) : void()), ...);
  }

  bool operator==(const OneFunctionOf&) const = default;

 private:
  template <typename Function>
  CNNBENCH_FORMULA Function with_settings(Function function) const {
    if constexpr (requires { function.alpha; }) {
      function.alpha = alpha;
    }
    if constexpr (requires { function.beta; }) {
      function.beta = beta;
    }
    return function;
  }
};

using UnaryFunction = OneFunctionOf<Abs, Clip, Elu, Erf, Exp, Gelu, GeluTanh, HardSigmoid, HardSwish,
                                    LeakyRelu, Log, NotPositive, Rsqrt, Sigmoid, Silu, Softplus, Sqrt, Tanh>;

}  // namespace cnnbench::graph
