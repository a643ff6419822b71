#include "engines/cpu/simd/channels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/channels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

// Calls body(element, channel, lanes) over the whole matrix.
template <typename Body>
HWY_INLINE void for_each_in_matrix(Extent extent, const Body& body) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.channels, [&](int64_t channel, auto lanes)
                                         HWY_ATTR { body(row * extent.channels + channel, channel, lanes); });
  }
}

// Structs are taken by value here: a vector store may alias anything, so the fields of one behind a reference
// would be loaded again after each.

void apply_epilogue(const float* x, const EpilogueData epilogue, Extent extent, float* y) {
  for_each_in_matrix(extent, [=](int64_t i, int64_t channel, auto lanes) HWY_ATTR {
    lanes.store(with_epilogue(lanes.load(x + i), epilogue, i, channel, lanes), y + i);
  });
}

HWY_INLINE Vector where_positive(Vector condition, Vector value) {
  return hn::IfThenElseZero(hn::Gt(condition, hn::Zero(kFloats)), value);
}

void mask_by_positive(const float* dy, const float* y, int64_t count, float* dx) {
  for_each_vector(count, [=](int64_t i, auto lanes) HWY_ATTR {
    lanes.store(where_positive(lanes.load(y + i), lanes.load(dy + i)), dx + i);
  });
}

// sums += a, products += a * b
template <typename Lanes>
HWY_INLINE void accumulate(Vector a, Vector b, float* sums, float* products, Lanes lanes) {
  lanes.store(hn::Add(a, lanes.load(sums)), sums);
  lanes.store(hn::MulAdd(a, b, lanes.load(products)), products);
}

void sum_moments(const float* x, const float* pivot, Extent extent, float* sums, float* squares) {
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(squares, extent.channels, 0);
  for_each_in_matrix(extent, [=](int64_t i, int64_t channel, auto lanes) HWY_ATTR {
    const Vector centred = hn::Sub(lanes.load(x + i), lanes.load(pivot + channel));
    accumulate(centred, centred, sums + channel, squares + channel, lanes);
  });
}

// The same arithmetic as with_epilogue(), so that the mask is exactly that of the forward pass.
template <typename Lanes>
HWY_INLINE Vector load_dy(const NormGradient& norm, Vector x, int64_t i, int64_t channel, Lanes lanes) {
  const Vector dy = lanes.load(norm.dy + i);
  if (!norm.recompute_mask) {
    return dy;
  }
  return where_positive(hn::MulAdd(x, lanes.load(norm.scale + channel), lanes.load(norm.shift + channel)),
                        dy);
}

void sum_norm_gradient(const NormGradient norm, Extent extent, float* sums, float* products, float* masked) {
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(products, extent.channels, 0);
  for_each_in_matrix(extent, [=](int64_t i, int64_t channel, auto lanes) HWY_ATTR {
    const Vector x = lanes.load(norm.x + i);
    Vector dy = load_dy(norm, x, i, channel, lanes);
    if (norm.activation != nullptr) {
      dy = where_positive(lanes.load(norm.activation + i), dy);
      lanes.store(dy, masked + i);
    }
    accumulate(dy, hn::Sub(x, lanes.load(norm.mean + channel)), sums + channel, products + channel, lanes);
  });
}

void finish_norm_gradient(const NormGradient norm, const float* slope, const float* offset,
                          const float* addend, Extent extent, float* dx) {
  for_each_in_matrix(extent, [=](int64_t i, int64_t channel, auto lanes) HWY_ATTR {
    const Vector x = lanes.load(norm.x + i);
    const Vector centred = hn::Sub(x, lanes.load(norm.mean + channel));
    const Vector drift = hn::MulAdd(centred, lanes.load(slope + channel), lanes.load(offset + channel));
    const Vector sum =
        hn::MulAdd(load_dy(norm, x, i, channel, lanes), lanes.load(norm.scale + channel), drift);
    lanes.store(addend != nullptr ? hn::Add(sum, lanes.load(addend + i)) : sum, dx + i);
  });
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(apply_epilogue);
HWY_EXPORT(mask_by_positive);
HWY_EXPORT(sum_moments);
HWY_EXPORT(sum_norm_gradient);
HWY_EXPORT(finish_norm_gradient);

void apply_epilogue(const float* x, const EpilogueData& epilogue, Extent extent, float* y) {
  HWY_DYNAMIC_DISPATCH(apply_epilogue)(x, epilogue, extent, y);
}

void mask_by_positive(const float* dy, const float* y, int64_t count, float* dx) {
  HWY_DYNAMIC_DISPATCH(mask_by_positive)(dy, y, count, dx);
}

void sum_moments(const float* x, const float* pivot, Extent extent, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments)(x, pivot, extent, sums, squares);
}

void sum_norm_gradient(const NormGradient& norm, Extent extent, float* sums, float* products, float* masked) {
  HWY_DYNAMIC_DISPATCH(sum_norm_gradient)(norm, extent, sums, products, masked);
}

void finish_norm_gradient(const NormGradient& norm, const float* slope, const float* offset,
                          const float* addend, Extent extent, float* dx) {
  HWY_DYNAMIC_DISPATCH(finish_norm_gradient)(norm, slope, offset, addend, extent, dx);
}

}  // namespace cnnbench::simd
#endif
