#include "engines/cpu/simd/generic.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/generic.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come before the headers that it compiles for each target.
#include <hwy/contrib/math/math-inl.h>

#include "engines/cpu/simd/vectors-inl.h"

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

// Highway's Exp() is undefined above 104, where it has long been infinite, and turns a NaN into 0.
inline Numbers exponential(const Numbers& x) {
  const Vector power = hn::Exp(kFloats, hn::Min(x.get(), hn::Set(kFloats, 100)));
  return Numbers(hn::IfThenElse(hn::IsNaN(x.get()), x.get(), power));
}

HWY_INLINE float element_at(Rows x, int64_t offset) {
  return x.bf16 ? hwy::F32FromBF16(x.as<Bf16>()[offset]) : x.as<float>()[offset];
}

HWY_INLINE int64_t count_of(AllLanes /*lanes*/) { return kLanes; }
HWY_INLINE int64_t count_of(FirstLanes lanes) { return static_cast<int64_t>(lanes.count); }

// The elements at offset, offset + step, and so on. What the unused lanes hold is unspecified.
template <typename Lanes>
HWY_INLINE Vector load_strided(Rows x, int64_t offset, int64_t step, Lanes lanes) {
  if (step == 1) {
    return x.bf16 ? lanes.load(x.as<const Bf16>() + offset) : lanes.load(x.as<const float>() + offset);
  }
  if (step == 0) {
    return hn::Set(kFloats, element_at(x, offset));
  }
  float gathered[kLanes] = {};
  for (int64_t lane = 0; lane < count_of(lanes); ++lane) {
    gathered[lane] = element_at(x, offset + lane * step);
  }
  return hn::LoadU(kFloats, gathered);
}

// Indices along which both operands advance by their inner step.
struct Run {
  int64_t first;
  int64_t count;
  int64_t a;  // the offsets at `first`
  int64_t b;
};

HWY_INLINE Run run_from(int64_t first, int64_t end, const Strides& a, const Strides& b) {
  const int64_t count = std::min(
      {end - first, a.inner_size() - first % a.inner_size(), b.inner_size() - first % b.inner_size()});
  return {first, count, a.offset(first), b.offset(first)};
}

template <typename Body>
HWY_INLINE void for_each_run(Range indices, const Strides& a, const Strides& b, const Body& body) {
  for (int64_t first = indices.begin; first < indices.end;) {
    const Run run = run_from(first, indices.end, a, b);
    body(run);
    first += run.count;
  }
}

HWY_FLATTEN void map_elements(const Mapping work, Rows a, Rows b, Range outputs, Rows y) {
  const int64_t a_step = work.a.inner_step();
  const int64_t b_step = work.b.inner_step();
  const bool reads_b =
      work.formula.kind == Formula::Kind::kGradient || work.formula.kind == Formula::Kind::kArithmetic;
  for_each_run(outputs, work.a, work.b, [&](Run run) HWY_ATTR {
    for_each_vector(run.count, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vector first = load_strided(a, run.a + i * a_step, a_step, lanes);
      const Vector second = reads_b ? load_strided(b, run.b + i * b_step, b_step, lanes) : first;
      const Vector result = work.formula(Numbers(first), Numbers(second)).get();
      if (y.bf16) {
        lanes.store(result, y.as<Bf16>() + run.first + i);
      } else {
        lanes.store(result, y.as<float>() + run.first + i);
      }
    });
  });
}

// Each vector holds terms of one output.
void contract_along(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  for (int64_t output = outputs.begin; output < outputs.end; ++output) {
    const int64_t a_first = work.a.kept.offset(output);
    const int64_t b_first = work.b.kept.offset(output);
    Vector sum = hn::Zero(kFloats);
    for_each_run(terms, work.a.summed, work.b.summed, [&](Run run) HWY_ATTR {
      for_each_vector(run.count, [&](int64_t j, auto lanes) HWY_ATTR {
        const Vector term =
            load_strided(a, a_first + run.a + j, 1, lanes);  // unused lanes are 0 at this step
        sum = work.multiplies ? hn::MulAdd(term, load_strided(b, b_first + run.b + j, 1, lanes), sum)
                              : hn::Add(term, sum);
      });
    });
    sums[output] = hn::ReduceSum(kFloats, sum) * work.factor;
  }
}

// Each vector holds one term of neighbouring outputs.
void contract_across(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  const int64_t a_step = work.a.kept.inner_step();
  const int64_t b_step = work.b.kept.inner_step();
  for_each_run(outputs, work.a.kept, work.b.kept, [&](Run kept) HWY_ATTR {
    for_each_vector(kept.count, [&](int64_t i, auto lanes) HWY_ATTR {
      Vector sum = hn::Zero(kFloats);
      for_each_run(terms, work.a.summed, work.b.summed, [&](Run summed) HWY_ATTR {
        for (int64_t j = 0; j < summed.count; ++j) {
          const int64_t a_offset = kept.a + i * a_step + summed.a + j * work.a.summed.inner_step();
          const int64_t b_offset = kept.b + i * b_step + summed.b + j * work.b.summed.inner_step();
          const Vector term = load_strided(a, a_offset, a_step, lanes);
          sum = work.multiplies ? hn::MulAdd(term, load_strided(b, b_offset, b_step, lanes), sum)
                                : hn::Add(term, sum);
        }
      });
      lanes.store(hn::Mul(sum, hn::Set(kFloats, work.factor)), sums + kept.first + i);
    });
  });
}

void contract_elements(const Contraction work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  const bool terms_are_contiguous = work.a.summed.inner_step() == 1 && work.b.summed.inner_step() == 1;
  (terms_are_contiguous ? contract_along : contract_across)(work, a, b, outputs, terms, sums);
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(map_elements);
HWY_EXPORT(contract_elements);

void map_elements(const Mapping& work, Rows a, Rows b, Range outputs, Rows y) {
  HWY_DYNAMIC_DISPATCH(map_elements)(work, a, b, outputs, y);
}

void contract_elements(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  HWY_DYNAMIC_DISPATCH(contract_elements)(work, a, b, outputs, terms, sums);
}

}  // namespace cnnbench::engines::simd
#endif
