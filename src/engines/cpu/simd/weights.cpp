#include "engines/cpu/simd/weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/weights.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

void update_weights(const UpdateStep step, const float* gradient, int64_t count, float* weights,
                    float* velocity) {
  const Vector unscale = hn::Set(kFloats, step.unscale);
  const Vector decay = hn::Set(kFloats, step.optimizer.weight_decay);
  const Vector momentum = hn::Set(kFloats, step.optimizer.momentum);
  const Vector rate = hn::Set(kFloats, step.rate);
  const Vector limit = hn::Set(kFloats, step.optimizer.clip.value_or(0));
  const bool clips = step.optimizer.clip.has_value();
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector weight = lanes.load(weights + i);
    Vector change = hn::MulAdd(weight, decay, hn::Mul(lanes.load(gradient + i), unscale));
    if (clips) {  // leaves a NaN as it is
      change = hn::IfThenElse(hn::Gt(hn::Abs(change), limit), hn::CopySign(limit, change), change);
    }
    if (velocity != nullptr) {
      const Vector speed = hn::MulAdd(momentum, lanes.load(velocity + i), change);
      lanes.store(speed, velocity + i);
      change = hn::MulAdd(momentum, speed, change);
    }
    lanes.store(hn::NegMulAdd(rate, change, weight), weights + i);
  });
}

float sum_squares(const float* values, int64_t count) {
  Vector sum = hn::Zero(kFloats);
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector value = lanes.load(values + i);
    sum = hn::MulAdd(value, value, sum);
  });
  return hn::ReduceSum(kFloats, sum);
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(update_weights);
HWY_EXPORT(sum_squares);

void update_weights(const UpdateStep& step, const float* gradient, int64_t count, float* weights,
                    float* velocity) {
  HWY_DYNAMIC_DISPATCH(update_weights)(step, gradient, count, weights, velocity);
}

float sum_squares(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_squares)(values, count);
}

}  // namespace cnnbench::simd
#endif
