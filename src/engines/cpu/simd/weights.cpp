#include "engines/cpu/simd/weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/weights.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// Updates the slots at `i`, and returns what to take from the weights there.
template <typename Lanes>
HWY_INLINE Vector change_for(const UpdateStep& step, Vector gradient, Slots slots, int64_t i, Lanes lanes) {
  const Optimizer& optimizer = step.optimizer;
  const auto times = [](float factor, Vector vector)
                         HWY_ATTR { return hn::Mul(hn::Set(kFloats, factor), vector); };
  const auto decay_and_add = [&](float* slot, float decay, Vector term) HWY_ATTR {
    const Vector state = hn::MulAdd(hn::Set(kFloats, decay), lanes.load(slot + i), term);
    lanes.store(state, slot + i);
    return state;
  };
  const auto mean_square = [&](float* slot) HWY_ATTR {
    return decay_and_add(slot, optimizer.square_decay,
                         times(1 - optimizer.square_decay, hn::Mul(gradient, gradient)));
  };
  const float momentum = optimizer.momentum;
  const Vector epsilon = hn::Set(kFloats, optimizer.epsilon);
  switch (optimizer.kind) {
    case OptimizerKind::kMomentum:
      return times(step.rate,
                   hn::Add(gradient, times(momentum, decay_and_add(slots[0], momentum, gradient))));
    case OptimizerKind::kRmsProp:
      return decay_and_add(
          slots[1], momentum,
          hn::Div(times(step.rate, gradient), hn::Sqrt(hn::Add(mean_square(slots[0]), epsilon))));
    case OptimizerKind::kAdam:
    case OptimizerKind::kAdamW:
      return hn::Div(times(step.rate, decay_and_add(slots[0], momentum, times(1 - momentum, gradient))),
                     hn::Add(hn::Sqrt(mean_square(slots[1])), epsilon));
    case OptimizerKind::kSgd:
      break;
  }
  return times(step.rate, gradient);
}

HWY_FLATTEN void update_weights(const UpdateStep step, const float* gradient, int64_t count, float* weights,
                                Slots slots) {
  const Vector unscale = hn::Set(kFloats, step.unscale);
  const Vector decay = hn::Set(kFloats, step.optimizer.weight_decay);
  const Vector limit = hn::Set(kFloats, step.optimizer.clip.value_or(0));
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector weight = lanes.load(weights + i);
    Vector slope = hn::MulAdd(weight, decay, hn::Mul(lanes.load(gradient + i), unscale));
    if (step.optimizer.clip) {  // leaves a NaN as it is
      slope = hn::IfThenElse(hn::Gt(hn::Abs(slope), limit), hn::CopySign(limit, slope), slope);
    }
    if (step.shrink != 0) {
      weight = hn::NegMulAdd(weight, hn::Set(kFloats, step.shrink), weight);
    }
    weight = hn::Sub(weight, change_for(step, slope, slots, i, lanes));
    lanes.store(step.optimizer.bf16_weights ? rounded_to_bf16(weight) : weight, weights + i);
  });
}

float sum_squares(const float* values, int64_t count, float factor) {
  Vector sum = hn::Zero(kFloats);
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector value = hn::Mul(lanes.load(values + i), hn::Set(kFloats, factor));
    sum = hn::MulAdd(value, value, sum);
  });
  return hn::ReduceSum(kFloats, sum);
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(update_weights);
HWY_EXPORT(sum_squares);

void update_weights(const UpdateStep& step, const float* gradient, int64_t count, float* weights,
                    Slots slots) {
  HWY_DYNAMIC_DISPATCH(update_weights)(step, gradient, count, weights, slots);
}

float sum_squares(const float* values, int64_t count, float factor) {
  return HWY_DYNAMIC_DISPATCH(sum_squares)(values, count, factor);
}

}  // namespace cnnbench::engines::simd
#endif
