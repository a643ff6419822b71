#include "engines/cpu/simd/functions.h"

#include <cmath>
#include <type_traits>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/functions.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come before the headers that it compiles for each target.
#include <hwy/contrib/math/math-inl.h>

#include "engines/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// The number type for formulas. They are compiled without this instruction set, so a Vector cannot be their
// argument, but an array can. Once HWY_FLATTEN has inlined them, the array lives in a register.
template <int Count>
struct Numbers {
  float lanes[Count * kLanes];

  Numbers() = default;
  Numbers(float constant) {  // NOLINT(*-explicit-*)
    unrolled<Count>([&](int index) HWY_ATTR { set(index, hn::Set(kFloats, constant)); });
  }
  Vector get(int index) const { return hn::LoadU(kFloats, lanes + index * kLanes); }
  void set(int index, Vector vector) { hn::StoreU(vector, kFloats, lanes + index * kLanes); }

  template <typename Operation, typename... Others>
  Numbers each(const Operation& operation, const Others&... others) const {
    Numbers result;
    unrolled<Count>([&](int index)
                        HWY_ATTR { result.set(index, operation(get(index), others.get(index)...)); });
    return result;
  }
};

// In each of these, a float stands for a Numbers like the other operand.
template <typename A, typename B>
using Wider =
    std::enable_if_t<std::is_class_v<A> || std::is_class_v<B>, std::conditional_t<std::is_class_v<A>, A, B>>;

template <typename A, typename B>
Wider<A, B> operator+(const A& a, const B& b) {
  return Wider<A, B>(a).each([](Vector x, Vector y) HWY_ATTR { return hn::Add(x, y); }, Wider<A, B>(b));
}

template <typename A, typename B>
Wider<A, B> operator-(const A& a, const B& b) {
  return Wider<A, B>(a).each([](Vector x, Vector y) HWY_ATTR { return hn::Sub(x, y); }, Wider<A, B>(b));
}

template <typename A, typename B>
Wider<A, B> operator*(const A& a, const B& b) {
  return Wider<A, B>(a).each([](Vector x, Vector y) HWY_ATTR { return hn::Mul(x, y); }, Wider<A, B>(b));
}

template <typename A, typename B>
Wider<A, B> operator/(const A& a, const B& b) {
  return Wider<A, B>(a).each([](Vector x, Vector y) HWY_ATTR { return hn::Div(x, y); }, Wider<A, B>(b));
}

template <int Count>
Numbers<Count> operator-(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR { return hn::Neg(x); });
}

template <int Count>
Numbers<Count> square_root(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
}

template <int Count>
Numbers<Count> exponential(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR { return exp_of(x); });
}

template <int Count>
Numbers<Count> error_function(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR { return erf_of(x); });
}

template <int Count>
Numbers<Count> clamped(const Numbers<Count>& all, float low, float high) {
  return all.each([=](Vector x) HWY_ATTR { return clamp_of(x, low, high); });
}

template <int Count>
Numbers<Count> if_above(const Numbers<Count>& all, float bound,
                        const std::type_identity_t<Numbers<Count>>& above,
                        const std::type_identity_t<Numbers<Count>>& otherwise) {
  return all.each([=](Vector x, Vector yes, Vector no)
                      HWY_ATTR { return hn::IfThenElse(hn::Gt(x, hn::Set(kFloats, bound)), yes, no); },
                  above, otherwise);
}

// Highway's Tanh() and Log() are defined only for finite arguments, and Log() only for positive ones.
template <int Count>
Numbers<Count> hyperbolic_tangent(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, clamp_of(x, -10, 10)));
  });
}

template <int Count>
Numbers<Count> logarithm(const Numbers<Count>& all) {
  return all.each([](Vector x) HWY_ATTR {
    const Vector of_positive = hn::IfThenElse(hn::IsFinite(x), hn::Log(kFloats, x), x);
    const Vector of_others =
        hn::IfThenElse(hn::Eq(x, hn::Zero(kFloats)), hn::Set(kFloats, -INFINITY), hn::NaN(kFloats));
    return hn::IfThenElse(hn::Gt(x, hn::Zero(kFloats)), of_positive, of_others);
  });
}

// One vector's chain of operations is too long for the processor to overlap it with the next. So the
// functions that whole networks are made of take several vectors side by side.
template <typename Function>
constexpr int kVectorsTogether =
    std::is_same_v<Function, Silu> || std::is_same_v<Function, Gelu> || std::is_same_v<Function, HardSwish>
        ? 4
        : 1;

// y = function(argument), or with `Derivative`, y = dy * function'(argument). Structs are taken by value: a
// vector store may alias anything, so the fields of one behind a reference would be loaded again after each.
template <bool Derivative, typename Function>
HWY_NOINLINE HWY_FLATTEN void apply(const Function function, const Argument argument, const Rows all_dy,
                                    Extent extent, const Rows all_y) {
  constexpr int64_t kElementsAhead = 512;
  const auto is_gapless = [&](Rows rows) { return rows.pitch == extent.channels; };
  if (argument.scale == nullptr && is_gapless(argument.x) && is_gapless(all_dy) && is_gapless(all_y)) {
    extent = {1, extent.rows * extent.channels, extent.cached};
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    const Rows x = argument.x.from(row);
    const Rows dy = all_dy.from(row);
    const Rows y = all_y.from(row);
    const auto take = [&]<int Count>(int64_t first, auto lanes) HWY_ATTR {
      Numbers<Count> values;
      unrolled<Count>([&](int index)
                          HWY_ATTR { values.set(index, load_any(x, first + index * kLanes, lanes)); });
      if (!extent.cached) {
        unrolled<divide_up(Count * kLanes, 16)>([&](int line) HWY_ATTR {
          __builtin_prefetch(x.data + (first + 16 * line + kElementsAhead) * (x.bf16 ? 2 : 4));
          __builtin_prefetch(dy.data + (first + 16 * line + kElementsAhead) * (dy.bf16 ? 2 : 4));
        });
      }
      if (argument.scale != nullptr) {
        unrolled<Count>([&](int index) HWY_ATTR {
          const int64_t channel = first + index * kLanes;
          values.set(index, hn::MulAdd(values.get(index), lanes.load(argument.scale + channel),
                                       lanes.load(argument.shift + channel)));
        });
      }
      if constexpr (Derivative) {
        values = function.derivative(values);
        unrolled<Count>([&](int index) HWY_ATTR {
          values.set(index, hn::Mul(values.get(index), load_any(dy, first + index * kLanes, lanes)));
        });
      } else {
        values = function.value(values);
      }
      unrolled<Count>([&](int index)
                          HWY_ATTR { store_any(values.get(index), y, first + index * kLanes, lanes); });
    };
    constexpr int kTogether = kVectorsTogether<Function>;
    int64_t first = 0;
    for (; kTogether > 1 && first + kTogether * kLanes <= extent.channels; first += kTogether * kLanes) {
      take.template operator()<kTogether>(first, AllLanes{});
    }
    for_each_vector(extent.channels - first, [&](int64_t rest, auto lanes) HWY_ATTR {
      take.template operator()<1>(first + rest, lanes);
    });
  }
}

void apply_function(UnaryFunction function, const Argument& argument, Extent extent, Rows y) {
  function.visit([&](auto f) HWY_ATTR { apply<false>(f, argument, y, extent, y); });
}

void apply_derivative(UnaryFunction function, const Argument& argument, Rows dy, Extent extent, Rows dx) {
  function.visit([&](auto f) HWY_ATTR { apply<true>(f, argument, dy, extent, dx); });
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(apply_function);
HWY_EXPORT(apply_derivative);

void apply_function(UnaryFunction function, const Argument& argument, Extent extent, Rows y) {
  HWY_DYNAMIC_DISPATCH(apply_function)(function, argument, extent, y);
}

void apply_derivative(UnaryFunction function, const Argument& argument, Rows dy, Extent extent, Rows dx) {
  HWY_DYNAMIC_DISPATCH(apply_derivative)(function, argument, dy, extent, dx);
}

}  // namespace cnnbench::engines::simd
#endif
