#include "engines/cpu/simd/functions.h"

#include <cmath>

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
struct Numbers {
  float lanes[kLanes];

  explicit Numbers(Vector vector) { hn::StoreU(vector, kFloats, lanes); }
  Numbers(float constant) : Numbers(hn::Set(kFloats, constant)) {}  // NOLINT(*-explicit-*)
  Vector get() const { return hn::LoadU(kFloats, lanes); }
};

inline Numbers operator+(const Numbers& a, const Numbers& b) { return Numbers(hn::Add(a.get(), b.get())); }
inline Numbers operator-(const Numbers& a, const Numbers& b) { return Numbers(hn::Sub(a.get(), b.get())); }
inline Numbers operator*(const Numbers& a, const Numbers& b) { return Numbers(hn::Mul(a.get(), b.get())); }
inline Numbers operator/(const Numbers& a, const Numbers& b) { return Numbers(hn::Div(a.get(), b.get())); }
inline Numbers operator-(const Numbers& x) { return Numbers(hn::Neg(x.get())); }
inline Numbers square_root(const Numbers& x) { return Numbers(hn::Sqrt(x.get())); }
inline Numbers exponential(const Numbers& x) { return Numbers(exp_of(x.get())); }
inline Numbers error_function(const Numbers& x) { return Numbers(erf_of(x.get())); }
inline Numbers clamped(const Numbers& x, float low, float high) {
  return Numbers(clamp_of(x.get(), low, high));
}

inline Numbers if_above(const Numbers& x, float bound, const Numbers& above, const Numbers& otherwise) {
  return Numbers(hn::IfThenElse(hn::Gt(x.get(), hn::Set(kFloats, bound)), above.get(), otherwise.get()));
}

// Highway's Tanh() and Log() are defined only for finite arguments, and Log() only for positive ones.
inline Numbers hyperbolic_tangent(const Numbers& x) {
  return Numbers(hn::IfThenElse(hn::IsNaN(x.get()), x.get(), hn::Tanh(kFloats, clamp_of(x.get(), -10, 10))));
}

inline Numbers logarithm(const Numbers& x) {
  const Vector finite = hn::IfThenElse(hn::IsFinite(x.get()), hn::Log(kFloats, x.get()), x.get());
  const auto is_zero = hn::Eq(x.get(), hn::Zero(kFloats));
  return if_above(x, 0, Numbers(finite),
                  Numbers(hn::IfThenElse(is_zero, hn::Set(kFloats, -INFINITY), hn::NaN(kFloats))));
}

// Sets y to result(argument, offset in `other`, lanes). Structs are taken by value: a vector store may alias
// anything, so the fields of one behind a reference would be loaded again after each.
template <typename Result>
HWY_NOINLINE HWY_FLATTEN void for_each_argument(const Argument argument, const Rows other, Extent extent,
                                                const Rows y, const Result result) {
  constexpr int64_t kElementsAhead = 512;
  const Rows x = argument.x;
  const auto is_gapless = [&](Rows rows) { return rows.pitch == extent.channels; };
  if (argument.scale == nullptr && is_gapless(x) && is_gapless(other) && is_gapless(y)) {
    extent = {1, extent.rows * extent.channels, extent.cached};
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      if (!extent.cached) {
        __builtin_prefetch(x.from(row, channel + kElementsAhead).data);
        __builtin_prefetch(other.from(row, channel + kElementsAhead).data);
      }
      Vector value = load_any(x, row * x.pitch + channel, lanes);
      if (argument.scale != nullptr) {
        value = hn::MulAdd(value, lanes.load(argument.scale + channel), lanes.load(argument.shift + channel));
      }
      store_any(result(Numbers(value), row * other.pitch + channel, lanes).get(), y, row * y.pitch + channel,
                lanes);
    });
  }
}

void apply_function(UnaryFunction function, const Argument& argument, Extent extent, Rows y) {
  function.visit([&](auto f) HWY_ATTR {
    for_each_argument(argument, y, extent, y,
                      [f](const Numbers& x, int64_t /*offset*/, auto /*lanes*/)
                          HWY_ATTR { return f.value(x); });
  });
}

void apply_derivative(UnaryFunction function, const Argument& argument, Rows dy, Extent extent, Rows dx) {
  function.visit([&](auto f) HWY_ATTR {
    for_each_argument(argument, dy, extent, dx,
                      [f, dy](const Numbers& x, int64_t offset, auto lanes)
                          HWY_ATTR { return Numbers(load_any(dy, offset, lanes)) * f.derivative(x); });
  });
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
