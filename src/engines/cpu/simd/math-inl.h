// Exponentials and their like, on vectors. Highway compiles this once for each instruction set, hence the odd
// guard.
#if defined(CNNBENCH_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNBENCH_SIMD_MATH_INL_H
#undef CNNBENCH_SIMD_MATH_INL_H
#else
#define CNNBENCH_SIMD_MATH_INL_H
#endif

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {

// The coefficients rise from the constant one.
template <typename... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return hn::Set(kFloats, constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, hn::Set(kFloats, constant));
  }
}

// exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2. The polynomial is a minimax fit with a relative error of
// 1e-7. The result is 0 below -87.7 and infinite above 88.4. Highway's Exp() takes twice as long, and loses a
// NaN.
HWY_INLINE Vector exp_of(Vector unbounded) {
  const Vector x = clamp_of(unbounded, -88, 89);
  // Adding 1.5 * 2^23 rounds to an integer, which then stands in the lowest bits, with the exponent's bias.
  const Vector rounder = hn::Set(kFloats, 12582912.0F + 127);
  const Vector shifted = hn::MulAdd(x, hn::Set(kFloats, 1.44269504F), rounder);
  const Vector n = hn::Sub(shifted, rounder);
  const Vector r = hn::NegMulAdd(n, hn::Set(kFloats, -2.12194440e-4F),  // ln(2) in two parts
                                 hn::NegMulAdd(n, hn::Set(kFloats, 0.693359375F), x));
  const Vector power =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  return hn::Mul(power,
                 polynomial(r, 1, 0.999999707F, 0.499991491F, 0.166676367F, 0.0418979891F, 0.00829030584F));
}

// A minimax fit of erf(x) / x up to 3.95, with a relative error of 2e-8. Past that, the product exceeds 1.
HWY_INLINE Vector erf_of(Vector x) {
  const Vector square = hn::Min(hn::Mul(x, x), hn::Set(kFloats, 3.95F * 3.95F));
  const Vector above = polynomial(square, 1.12837914F, 0.191551521F, 0.0528755921F, 0.00380820992F,
                                  0.000284688195F, 2.0258903e-06F);
  const Vector below =
      polynomial(square, 1, 0.503090791F, 0.114560111F, 0.0150551866F, 0.00117073636F, 3.78316424e-05F);
  return clamp_of(hn::Div(hn::Mul(x, above), below), -1, 1);
}

}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
