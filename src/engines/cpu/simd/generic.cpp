#include "engines/cpu/simd/generic.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/generic.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float element_at(Rows x, int64_t offset) {
  return x.bf16 ? hwy::F32FromBF16(x.as<Bf16>()[offset]) : x.as<float>()[offset];
}

HWY_INLINE int64_t count_of(AllLanes /*lanes*/) { return kLanes; }
HWY_INLINE int64_t count_of(FirstLanes lanes) { return static_cast<int64_t>(lanes.count); }

// An operand's elements at offset, offset + step, and so on. What the unused lanes hold is unspecified.
struct AnyOperand {
  Rows x;
  int64_t step;

  template <typename Lanes>
  HWY_INLINE Vector at(int64_t offset, int64_t index, Lanes lanes) const {
    if (step == 1) {
      return load_any(x, offset + index, lanes);
    }
    if (step == 0) {
      return hn::Set(kFloats, element_at(x, offset));
    }
    float gathered[kLanes] = {};
    for (int64_t lane = 0; lane < count_of(lanes); ++lane) {
      gathered[lane] = element_at(x, offset + (index + lane) * step);
    }
    return hn::LoadU(kFloats, gathered);
  }
};

// The same for the usual case, which needs no tests.
struct DenseFloats {
  const float* x;

  template <typename Lanes>
  HWY_INLINE Vector at(int64_t offset, int64_t index, Lanes lanes) const {
    constexpr int64_t kElementsAhead = 512;
    __builtin_prefetch(x + offset + index + kElementsAhead);
    return lanes.load(x + offset + index);
  }
};

template <typename Body>
HWY_INLINE void with_operands(AnyOperand a, AnyOperand b, const Body& body) {
  if (a.step == 1 && b.step == 1 && !a.x.bf16 && !b.x.bf16) {
    body(DenseFloats{a.x.as<float>()}, DenseFloats{b.x.as<float>()});
  } else {
    body(a, b);
  }
}

// Follows Strides::offset() from index to index without dividing.
class Cursor {
 public:
  HWY_INLINE Cursor(const Strides& strides, int64_t index)
      : strides_(strides), offset_(strides.offset(index)) {
    for (int axis = strides.last; axis >= 0; --axis) {
      left_[axis] = strides.sizes[axis] - index % strides.sizes[axis];
      index /= strides.sizes[axis];
    }
  }

  HWY_INLINE int64_t offset() const { return offset_; }
  HWY_INLINE int64_t left_in_run() const { return left_[strides_.last]; }
  // By at most left_in_run().
  HWY_INLINE void advance(int64_t count) {
    for (int axis = strides_.last; axis >= 0; --axis, count = 1) {
      offset_ += count * strides_.steps[axis];
      if ((left_[axis] -= count) > 0) {
        return;
      }
      left_[axis] = strides_.sizes[axis];
      offset_ -= strides_.sizes[axis] * strides_.steps[axis];
    }
  }

 private:
  const Strides& strides_;
  int64_t offset_;
  int64_t left_[Strides::kMostAxes] = {};
};

// Indices along which both operands advance by their inner step.
struct Run {
  int64_t first;
  int64_t count;
  int64_t a;  // the offsets at `first`
  int64_t b;
};

template <typename Body>
HWY_INLINE void for_each_run(Range indices, const Strides& a, const Strides& b, const Body& body) {
  Cursor in_a(a, indices.begin);
  Cursor in_b(b, indices.begin);
  for (int64_t first = indices.begin; first < indices.end;) {
    const int64_t count = std::min({indices.end - first, in_a.left_in_run(), in_b.left_in_run()});
    body(Run{first, count, in_a.offset(), in_b.offset()});
    in_a.advance(count);
    in_b.advance(count);
    first += count;
  }
}

HWY_FLATTEN void map_elements(const Mapping& work, Rows a_rows, Rows b_rows, Range outputs, Rows y) {
  with_operands({a_rows, work.a.inner_step()}, {b_rows, work.b.inner_step()}, [&](auto a, auto b) HWY_ATTR {
    const auto map = [&](const auto& combine) HWY_ATTR {
      for_each_run(outputs, work.a, work.b, [=](Run run) HWY_ATTR {
        for_each_vector(run.count, [=](int64_t i, auto lanes) HWY_ATTR {
          store_any(combine(a.at(run.a, i, lanes), b.at(run.b, i, lanes)), y, run.first + i, lanes);
        });
      });
    };
    if (work.formula.kind == Formula::Kind::kCopy) {
      return map([](Vector first, Vector /*second*/) HWY_ATTR { return first; });
    }
    switch (work.formula.arithmetic) {
      case Arithmetic::kAdd:
        return map([](Vector first, Vector second) HWY_ATTR { return hn::Add(first, second); });
      case Arithmetic::kSubtract:
        return map([](Vector first, Vector second) HWY_ATTR { return hn::Sub(first, second); });
      case Arithmetic::kMultiply:
        return map([](Vector first, Vector second) HWY_ATTR { return hn::Mul(first, second); });
      case Arithmetic::kDivide:
        return map([](Vector first, Vector second) HWY_ATTR { return hn::Div(first, second); });
    }
  });
}

// Each vector holds terms of one output.
HWY_FLATTEN void contract_along(const Contraction& work, Rows a, Rows b, Range outputs, Range terms,
                                float* sums) {
  for (int64_t output = outputs.begin; output < outputs.end; ++output) {
    const int64_t a_first = work.a.kept.offset(output);
    const int64_t b_first = work.b.kept.offset(output);
    Vector sum = hn::Zero(kFloats);
    for_each_run(terms, work.a.summed, work.b.summed, [&](Run run) HWY_ATTR {
      for_each_vector(run.count, [&](int64_t j, auto lanes) HWY_ATTR {
        const Vector term = load_any(a, a_first + run.a + j, lanes);  // unused lanes are 0
        sum = work.multiplies ? hn::MulAdd(term, load_any(b, b_first + run.b + j, lanes), sum)
                              : hn::Add(term, sum);
      });
    });
    sums[output] = hn::ReduceSum(kFloats, sum) * work.factor;
  }
}

// Each vector holds one term of neighbouring outputs. A few terms at a time are added to all of those, so
// that memory is read in its order.
HWY_FLATTEN void contract_across(const Contraction& work, Rows a_rows, Rows b_rows, Range outputs,
                                 Range terms, float* sums) {
  constexpr int64_t kTermsTogether = 4;
  const int64_t a_step = work.a.summed.inner_step();
  const int64_t b_step = work.b.summed.inner_step();
  const bool multiplies = work.multiplies;
  std::fill_n(sums + outputs.begin, outputs.size(), 0);
  with_operands(
      {a_rows, work.a.kept.inner_step()}, {b_rows, work.b.kept.inner_step()}, [&](auto a, auto b) HWY_ATTR {
        for_each_run(outputs, work.a.kept, work.b.kept, [&](Run kept) HWY_ATTR {
          for_each_run(terms, work.a.summed, work.b.summed, [=](Run summed) HWY_ATTR {
            const auto add_terms = [=](int64_t first, int64_t count) HWY_ATTR {
              for_each_vector(kept.count, [=](int64_t i, auto lanes) HWY_ATTR {
                Vector sum = hn::Zero(kFloats);
                for (int64_t j = first; j < first + count; ++j) {
                  const Vector term = a.at(kept.a + summed.a + j * a_step, i, lanes);
                  sum = multiplies ? hn::MulAdd(term, b.at(kept.b + summed.b + j * b_step, i, lanes), sum)
                                   : hn::Add(term, sum);
                }
                lanes.store(hn::Add(sum, lanes.load(sums + kept.first + i)), sums + kept.first + i);
              });
            };
            const int64_t odd = summed.count % kTermsTogether;
            for (int64_t first = 0; first < summed.count - odd; first += kTermsTogether) {
              add_terms(first, kTermsTogether);  // a constant, so unrolled
            }
            add_terms(summed.count - odd, odd);
          });
        });
      });
  std::for_each_n(sums + outputs.begin, outputs.size(), [&](float& sum) { sum *= work.factor; });
}

void find_maxima(const Contraction& work, Rows a, Range outputs, Range terms, float* maxima) {
  for (int64_t output = outputs.begin; output < outputs.end; ++output) {
    const int64_t first = work.a.kept.offset(output);
    float most = -INFINITY;
    for_each_run(terms, work.a.summed, work.a.summed, [&](Run run) HWY_ATTR {
      for (int64_t j = 0; j < run.count; ++j) {
        const float term = element_at(a, first + run.a + j * work.a.summed.inner_step());
        most = term > most || std::isnan(term) ? term : most;
      }
    });
    maxima[output] = most;
  }
}

void contract_elements(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  if (work.maximum) {
    find_maxima(work, a, outputs, terms, sums);
  } else {
    (sums_along_memory(work) ? contract_along : contract_across)(work, a, b, outputs, terms, sums);
  }
}

HWY_FLATTEN void resample_positions(const Resample::Taps& taps, int64_t inner, Rows x, Range positions,
                                    Rows y) {
  const int32_t* sources = taps.sources.data();
  const float* weights = taps.weights.data();
  int64_t own = positions.begin % taps.outputs();
  int64_t first_source = positions.begin / taps.outputs() * taps.inputs;
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    const Range its{taps.starts[own], taps.starts[own + 1]};
    for_each_vector(inner, [=](int64_t i, auto lanes) HWY_ATTR {
      Vector sum = hn::Zero(kFloats);
      for (int64_t tap = its.begin; tap < its.end; ++tap) {
        sum = hn::MulAdd(load_any(x, (first_source + sources[tap]) * inner + i, lanes),
                         hn::Set(kFloats, weights[tap]), sum);
      }
      store_any(sum, y, position * inner + i, lanes);
    });
    if (++own == taps.outputs()) {
      own = 0;
      first_source += taps.inputs;
    }
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(map_elements);
HWY_EXPORT(contract_elements);
HWY_EXPORT(resample_positions);

void map_elements(const Mapping& work, Rows a, Rows b, Range outputs, Rows y) {
  HWY_DYNAMIC_DISPATCH(map_elements)(work, a, b, outputs, y);
}

void contract_elements(const Contraction& work, Rows a, Rows b, Range outputs, Range terms, float* sums) {
  HWY_DYNAMIC_DISPATCH(contract_elements)(work, a, b, outputs, terms, sums);
}

void resample_positions(const Resample::Taps& taps, int64_t inner, Rows x, Range positions, Rows y) {
  HWY_DYNAMIC_DISPATCH(resample_positions)(taps, inner, x, positions, y);
}

}  // namespace cnnbench::engines::simd
#endif
