#include "engines/cpu/simd/channels.h"

#include <hwy/cache_control.h>

#include <algorithm>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/channels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

// Rows that go through together, a vector of channels at a time, so that what belongs to those channels stays
// in registers.
constexpr int64_t kRowsTogether = 4;

// Calls body(rows, channel, lanes) over the whole matrix.
template <typename Body>
HWY_INLINE void for_each_in_matrix(Extent extent, const Body& body) {
  for (int64_t first = 0; first < extent.rows; first += kRowsTogether) {
    const Range rows{first, std::min(first + kRowsTogether, extent.rows)};
    for_each_vector(extent.channels,
                    [&](int64_t channel, auto lanes) HWY_ATTR { body(rows, channel, lanes); });
  }
}

// The hardware's own prefetch does not run far enough ahead of loops with this many instructions for each
// line.
template <typename T, typename Lanes>
HWY_INLINE Vector read(RowsOf<T> rows, int64_t row, int64_t channel, Lanes lanes) {
  hwy::Prefetch(rows.at(row, channel) + std::max<int64_t>(kRowsTogether * rows.pitch, 2048 / sizeof(T)));
  return lanes.load(rows.at(row, channel));
}

// The sums of a and of a * b over some rows.
struct Moments {
  Vector sum;
  Vector product;

  HWY_INLINE static Moments zero() { return {hn::Zero(kFloats), hn::Zero(kFloats)}; }
  HWY_INLINE void add(Vector a, Vector b) {
    sum = hn::Add(sum, a);
    product = hn::MulAdd(a, b, product);
  }
  template <typename Lanes>
  HWY_INLINE void add_to(float* sums, float* products, Lanes lanes) const {
    lanes.store(hn::Add(sum, lanes.load(sums)), sums);
    lanes.store(hn::Add(product, lanes.load(products)), products);
  }
};

// Structs are taken by value here: a vector store may alias anything, so the fields of one behind a reference
// would be loaded again after each.

HWY_FLATTEN void copy_rows(Rows x, Extent extent, Rows y) {
  with_type_of(x, [=](auto from) HWY_ATTR {
    with_type_of(y, [=](auto to) HWY_ATTR {
      for (int64_t row = 0; row < extent.rows; ++row) {
        for_each_vector(extent.channels, [=](int64_t channel, auto lanes) HWY_ATTR {
          lanes.store(lanes.load(from(x).at(row, channel)), to(y).to(row, channel));
        });
      }
    });
  });
}

HWY_FLATTEN void apply_epilogue(Rows x, const EpilogueData epilogue, Extent extent, Rows y) {
  with_type_of(x, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](Range rows, int64_t channel, auto lanes) HWY_ATTR {
      const Vector scale =
          epilogue.scale != nullptr ? lanes.load(epilogue.scale + channel) : hn::Set(kFloats, 1);
      const Vector shift =
          epilogue.shift != nullptr ? lanes.load(epilogue.shift + channel) : hn::Zero(kFloats);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        Vector value = hn::MulAdd(read(typed(x), row, channel, lanes), scale, shift);
        if (epilogue.addend) {
          value = hn::Add(value, read(typed(epilogue.addend), row, channel, lanes));
        }
        lanes.store(epilogue.relu ? activate(value, *epilogue.relu) : value, typed(y).to(row, channel));
      }
    });
  });
}

HWY_INLINE Vector through_relu(Relu relu, Vector y, Vector dy) {
  return hn::IfThenElseZero(hn::And(hn::Gt(y, hn::Zero(kFloats)), hn::Lt(y, hn::Set(kFloats, relu.cap))), dy);
}

HWY_FLATTEN void mask_by_relu(Relu relu, Rows dy, Rows y, Extent extent, Rows dx) {
  with_type_of(dy, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](Range rows, int64_t channel, auto lanes) HWY_ATTR {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        lanes.store(
            through_relu(relu, read(typed(y), row, channel, lanes), read(typed(dy), row, channel, lanes)),
            typed(dx).to(row, channel));
      }
    });
  });
}

HWY_FLATTEN void sum_moments(Rows x, const float* pivot, Extent extent, float* sums, float* squares) {
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(squares, extent.channels, 0);
  with_type_of(x, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](Range rows, int64_t channel, auto lanes) HWY_ATTR {
      const Vector centre = lanes.load(pivot + channel);
      Moments moments = Moments::zero();
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Vector centred = hn::Sub(read(typed(x), row, channel, lanes), centre);
        moments.add(centred, centred);
      }
      moments.add_to(sums + channel, squares + channel, lanes);
    });
  });
}

// One vector of a NormGradient's channels.
struct NormChannels {
  Vector scale;
  Vector shift;
  Vector mean;

  template <typename Lanes>
  HWY_INLINE static NormChannels of(const NormGradient& norm, int64_t channel, Lanes lanes) {
    return {lanes.load(norm.scale + channel), lanes.load(norm.shift + channel),
            lanes.load(norm.mean + channel)};
  }
  // The same arithmetic as apply_epilogue(), so that the mask is exactly that of the forward pass.
  HWY_INLINE Vector with_recomputed_mask(const NormGradient& norm, Vector x, Vector dy) const {
    return norm.recompute_mask ? through_relu(norm.relu, hn::MulAdd(x, scale, shift), dy) : dy;
  }
};

HWY_FLATTEN void sum_norm_gradient(const NormGradient norm, Extent extent, float* sums, float* products,
                                   Rows masked) {
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(products, extent.channels, 0);
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](Range rows, int64_t channel, auto lanes) HWY_ATTR {
      const NormChannels channels = NormChannels::of(norm, channel, lanes);
      Moments moments = Moments::zero();
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Vector x = read(typed(norm.x), row, channel, lanes);
        Vector dy = channels.with_recomputed_mask(norm, x, read(typed(norm.dy), row, channel, lanes));
        if (norm.activation) {
          dy = through_relu(norm.relu, read(typed(norm.activation), row, channel, lanes), dy);
          lanes.store(dy, typed(masked).to(row, channel));
        }
        moments.add(dy, hn::Sub(x, channels.mean));
      }
      moments.add_to(sums + channel, products + channel, lanes);
    });
  });
}

HWY_FLATTEN void finish_norm_gradient(const NormGradient norm, const float* slope, const float* offset,
                                      Rows addend, Extent extent, Rows dx) {
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](Range rows, int64_t channel, auto lanes) HWY_ATTR {
      const NormChannels channels = NormChannels::of(norm, channel, lanes);
      const Vector slopes = lanes.load(slope + channel);
      const Vector offsets = lanes.load(offset + channel);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Vector x = read(typed(norm.x), row, channel, lanes);
        const Vector dy = channels.with_recomputed_mask(norm, x, read(typed(norm.dy), row, channel, lanes));
        const Vector sum =
            hn::MulAdd(dy, channels.scale, hn::MulAdd(hn::Sub(x, channels.mean), slopes, offsets));
        lanes.store(addend ? hn::Add(sum, read(typed(addend), row, channel, lanes)) : sum,
                    typed(dx).to(row, channel));
      }
    });
  });
}

}  // namespace
}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::simd {

HWY_EXPORT(copy_rows);
HWY_EXPORT(apply_epilogue);
HWY_EXPORT(mask_by_relu);
HWY_EXPORT(sum_moments);
HWY_EXPORT(sum_norm_gradient);
HWY_EXPORT(finish_norm_gradient);

void copy_rows(Rows x, Extent extent, Rows y) { HWY_DYNAMIC_DISPATCH(copy_rows)(x, extent, y); }

void apply_epilogue(Rows x, const EpilogueData& epilogue, Extent extent, Rows y) {
  HWY_DYNAMIC_DISPATCH(apply_epilogue)(x, epilogue, extent, y);
}

void mask_by_relu(Relu relu, Rows dy, Rows y, Extent extent, Rows dx) {
  HWY_DYNAMIC_DISPATCH(mask_by_relu)(relu, dy, y, extent, dx);
}

void sum_moments(Rows x, const float* pivot, Extent extent, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments)(x, pivot, extent, sums, squares);
}

void sum_norm_gradient(const NormGradient& norm, Extent extent, float* sums, float* products, Rows masked) {
  HWY_DYNAMIC_DISPATCH(sum_norm_gradient)(norm, extent, sums, products, masked);
}

void finish_norm_gradient(const NormGradient& norm, const float* slope, const float* offset, Rows addend,
                          Extent extent, Rows dx) {
  HWY_DYNAMIC_DISPATCH(finish_norm_gradient)(norm, slope, offset, addend, extent, dx);
}

}  // namespace cnnbench::simd
#endif
