#include "engines/cpu/simd/response_norm.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/response_norm.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

template <typename Lanes>
HWY_INLINE Vector window_sum(const ResponseNorm& norm, const float* padded, Lanes lanes) {
  Vector sum = hn::Zero(kFloats);
  for (int64_t offset = 0; offset <= 2 * norm.radius; ++offset) {
    sum = hn::Add(sum, lanes.load(padded + offset));
  }
  return sum;
}

// Calls body(channel, base, base^-0.75, lanes) along one row, where base = 1 + alpha * the window's squares.
template <typename Body>
HWY_INLINE void for_each_factor(const ResponseNorm& norm, const float* x, float* squares, const Body& body) {
  for_each_vector(norm.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vector value = lanes.load(x + c);
    lanes.store(hn::Mul(value, value), squares + norm.radius + c);
  });
  const Vector one = hn::Set(kFloats, 1);
  for_each_vector(norm.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vector base = hn::MulAdd(hn::Set(kFloats, norm.alpha), window_sum(norm, squares + c, lanes), one);
    const Vector root = hn::Sqrt(base);
    body(c, base, hn::Div(one, hn::Mul(root, hn::Sqrt(root))), lanes);
  });
}

void normalize_responses(const ResponseNorm norm, int64_t rows, const float* x, float* buffer, float* y) {
  std::fill_n(buffer, norm.buffer_floats(), 0);
  for (int64_t row = 0; row < rows; ++row, x += norm.channels, y += norm.channels) {
    for_each_factor(norm, x, buffer, [&](int64_t c, Vector /*base*/, Vector factor, auto lanes) HWY_ATTR {
      lanes.store(hn::Mul(lanes.load(x + c), factor), y + c);
    });
  }
}

// dx = dy * factor - 1.5 * alpha * x * the window's sum of (dy * factor * x / base)
void response_norm_gradient(const ResponseNorm norm, int64_t rows, const float* dy, const float* x,
                            float* buffer, float* dx) {
  std::fill_n(buffer, norm.buffer_floats(), 0);
  float* terms = buffer + norm.padded_floats();
  for (int64_t row = 0; row < rows; ++row, dy += norm.channels, x += norm.channels, dx += norm.channels) {
    for_each_factor(norm, x, buffer, [&](int64_t c, Vector base, Vector factor, auto lanes) HWY_ATTR {
      const Vector direct = hn::Mul(lanes.load(dy + c), factor);
      lanes.store(direct, dx + c);
      lanes.store(hn::Div(hn::Mul(direct, lanes.load(x + c)), base), terms + norm.radius + c);
    });
    for_each_vector(norm.channels, [&](int64_t c, auto lanes) HWY_ATTR {
      const Vector weight = hn::Mul(hn::Set(kFloats, 1.5F * norm.alpha), lanes.load(x + c));
      lanes.store(hn::NegMulAdd(weight, window_sum(norm, terms + c, lanes), lanes.load(dx + c)), dx + c);
    });
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(normalize_responses);
HWY_EXPORT(response_norm_gradient);

void normalize_responses(const ResponseNorm& norm, int64_t rows, const float* x, float* buffer, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_responses)(norm, rows, x, buffer, y);
}

void response_norm_gradient(const ResponseNorm& norm, int64_t rows, const float* dy, const float* x,
                            float* buffer, float* dx) {
  HWY_DYNAMIC_DISPATCH(response_norm_gradient)(norm, rows, dy, x, buffer, dx);
}

}  // namespace cnnbench::engines::simd
#endif
