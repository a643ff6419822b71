// Winograd's transforms along one axis. Highway compiles this once for each instruction set, hence the odd
// guard.
#if defined(CNNBENCH_SIMD_WINOGRAD_AXES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNBENCH_SIMD_WINOGRAD_AXES_INL_H
#undef CNNBENCH_SIMD_WINOGRAD_AXES_INL_H
#else
#define CNNBENCH_SIMD_WINOGRAD_AXES_INL_H
#endif

#include <array>
#include <numbers>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {

HWY_INLINE Vector times(float factor, Vector x) {
  return factor == 1 ? x : hn::Mul(hn::Set(kFloats, factor), x);
}
HWY_INLINE Vector plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, sum);
}

// The values of a polynomial at a point and at its negative, from its even and odd parts.
HWY_INLINE void both_signs(Vector even, float point, Vector odd, Vector* values) {
  values[0] = plus(even, point, odd);
  values[1] = plus(even, -point, odd);
}

// Toom-Cook interpolation takes points in this order: perhaps 0, then each of some pairs, then infinity. Each
// set of them is also the transform of the inputs.
struct PointPair {
  float point;
  float square;
  float scale;  // of the kernel: one over the value there of the polynomial that transforms the inputs
};

// These keep the coefficients near 1, and so round less than the customary 1 and 2.
constexpr PointPair kInner{std::numbers::sqrt2_v<float> / 2, 0.5F, -2.0F / 3};
constexpr PointPair kOuter{std::numbers::sqrt2_v<float>, 2, 1.0F / 6};

struct FourPoints {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 4;
  static constexpr std::array kPairs = {PointPair{1, 1, 0.5F}};
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = hn::Sub(x[0], x[2]);
    both_signs(x[2], 1, x[1], y + 1);
    y[3] = hn::Sub(x[3], x[1]);
  }
};

struct FivePoints {
  static constexpr int kFrom = 5;
  static constexpr int kTo = 5;
  static constexpr std::array kPairs = {kInner, kOuter};
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    both_signs(plus(hn::Neg(x[0]), 0.5F, x[2]), kInner.point, plus(x[3], -2, x[1]), y);
    both_signs(plus(hn::Neg(x[0]), 2, x[2]), kOuter.point, plus(x[3], -0.5F, x[1]), y + 2);
    y[4] = plus(hn::Add(x[0], x[4]), -2.5F, x[2]);
  }
};

struct SixPoints {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 6;
  static constexpr std::array kPairs = {kInner, kOuter};
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = plus(hn::Add(x[0], x[4]), -2.5F, x[2]);
    both_signs(plus(x[4], -2, x[2]), kInner.point, plus(x[3], -2, x[1]), y + 1);
    both_signs(plus(x[4], -0.5F, x[2]), kOuter.point, plus(x[3], -0.5F, x[1]), y + 3);
    y[5] = plus(hn::Add(x[1], x[5]), -2.5F, x[3]);
  }
};

// The values at the points of a polynomial of two or more terms.
template <typename Points, int Terms, bool Scaled>
struct Evaluate {
  static constexpr int kFrom = Terms;
  static constexpr int kTo = Points::kTo;
  static constexpr int kFirstPair = kTo % 2 == 0 ? 1 : 0;

  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    y[0] = x[0];
    HWY_UNROLL(2)
    for (size_t index = 0; index < Points::kPairs.size(); ++index) {
      const PointPair pair = Points::kPairs[index];
      Vector parts[2] = {x[0], x[1]};
      HWY_UNROLL(3)
      for (int term = 2; term < Terms; ++term) {
        parts[term % 2] = plus(parts[term % 2], term < 4 ? pair.square : pair.square * pair.square, x[term]);
      }
      const float scale = Scaled ? pair.scale : 1;
      both_signs(times(scale, parts[0]), scale * pair.point, parts[1], y + kFirstPair + 2 * index);
    }
    y[kTo - 1] = x[Terms - 1];
  }
};

// The transpose of that.
template <typename Points, int Terms, bool Scaled>
struct Combine {
  static constexpr int kFrom = Points::kTo;
  static constexpr int kTo = Terms;
  static constexpr int kFirstPair = Evaluate<Points, Terms, Scaled>::kFirstPair;

  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    HWY_UNROLL(2)
    for (size_t index = 0; index < Points::kPairs.size(); ++index) {
      const PointPair pair = Points::kPairs[index];
      const Vector* both = x + kFirstPair + 2 * index;
      const Vector parts[2] = {hn::Add(both[0], both[1]), hn::Sub(both[0], both[1])};
      const float scale = Scaled ? pair.scale : 1;
      std::array<float, 2> factors = {scale, scale * pair.point};
      HWY_UNROLL(5)
      for (int term = 0; term < Terms; ++term) {
        const float factor = factors[term % 2];
        const Vector part = parts[term % 2];
        y[term] = index > 0                      ? plus(y[term], factor, part)
                  : term == Terms - 1            ? plus(x[kFrom - 1], factor, part)
                  : term == 0 && kFirstPair == 1 ? plus(x[0], factor, part)
                                                 : times(factor, part);
        factors[term % 2] *= pair.square;
      }
    }
  }
};

template <typename Points, int Taps>
struct Dense {
  using Input = Points;
  using Kernel = Evaluate<Points, Taps, true>;
  using Output = Combine<Points, Points::kTo + 1 - Taps, false>;
  using OutputGradient = Evaluate<Points, Output::kTo, false>;
  using WeightGradient = Combine<Points, Taps, true>;
};

// `Axis`, and then `Count` more cells as they are.
template <typename Axis, int Count>
struct WithRest {
  static constexpr int kFrom = Axis::kFrom + Count;
  static constexpr int kTo = Axis::kTo + Count;
  HWY_INLINE static void apply(const Vector* x, Vector* y) {
    Axis::apply(x, y);
    for (int cell = 0; cell < Count; ++cell) {
      y[Axis::kTo + cell] = x[Axis::kFrom + cell];
    }
  }
};

struct StrideOfTwo {
  using Outer = Dense<FivePoints, 2>;
  using Input = WithRest<Outer::Input, 4>;
  using OutputsApart = WithRest<Outer::Output, 4>;

  struct Kernel {
    static constexpr int kFrom = 3;
    static constexpr int kTo = 6;
    HWY_INLINE static void apply(const Vector* x, Vector* y) {
      const Vector taps[kFrom] = {x[0], x[2], x[1]};
      WithRest<Outer::Kernel, 1>::apply(taps, y);
    }
  };

  struct Output {
    static constexpr int kFrom = 9;
    static constexpr int kTo = 4;
    HWY_INLINE static void apply(const Vector* x, Vector* y) {
      Outer::Output::apply(x, y);
      for (int cell = 0; cell < kTo; ++cell) {
        y[cell] = hn::Add(y[cell], x[FivePoints::kTo + cell]);
      }
    }
  };

  struct OutputGradient {
    static constexpr int kFrom = 4;
    static constexpr int kTo = 9;
    HWY_INLINE static void apply(const Vector* x, Vector* y) {
      Outer::OutputGradient::apply(x, y);
      for (int cell = 0; cell < kFrom; ++cell) {
        y[FivePoints::kTo + cell] = x[cell];
      }
    }
  };

  struct WeightGradient {
    static constexpr int kFrom = 6;
    static constexpr int kTo = 3;
    HWY_INLINE static void apply(const Vector* x, Vector* y) {
      Outer::WeightGradient::apply(x, y);
      y[2] = y[1];
      y[1] = x[FivePoints::kTo];
    }
  };
};

}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
