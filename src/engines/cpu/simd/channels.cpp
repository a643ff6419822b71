#include "engines/cpu/simd/channels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/channels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::simd::HWY_NAMESPACE {
namespace {

// Calls body(row, channel, lanes) over the whole matrix.
template <typename Body>
HWY_INLINE void for_each_in_matrix(Extent extent, const Body& body) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.channels,
                    [&](int64_t channel, auto lanes) HWY_ATTR { body(row, channel, lanes); });
  }
}

struct Factors {
  Vector a;
  Vector b;
};

// For each channel, the sums of a and of a * b, which factors(row, channel, lanes) gives.
template <typename FactorsAt>
HWY_INLINE void sum_in_matrix(Extent extent, float* sums, float* products, const FactorsAt& factors) {
  // A sum that went through memory after every row would wait for its own store.
  constexpr int64_t kRowsInRegisters = 4;
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(products, extent.channels, 0);
  for (int64_t first = 0; first < extent.rows; first += kRowsInRegisters) {
    const int64_t end = std::min(first + kRowsInRegisters, extent.rows);
    for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      Vector sum = hn::Zero(kFloats);
      Vector product = hn::Zero(kFloats);
      for (int64_t row = first; row < end; ++row) {
        const Factors term = factors(row, channel, lanes);
        sum = hn::Add(sum, term.a);
        product = hn::MulAdd(term.a, term.b, product);
      }
      lanes.store(hn::Add(sum, lanes.load(sums + channel)), sums + channel);
      lanes.store(hn::Add(product, lanes.load(products + channel)), products + channel);
    });
  }
}

// Structs are taken by value here: a vector store may alias anything, so the fields of one behind a reference
// would be loaded again after each.

HWY_FLATTEN void copy_rows(Rows x, Extent extent, Rows y) {
  with_type_of(x, [=](auto from) HWY_ATTR {
    with_type_of(y, [=](auto to) HWY_ATTR {
      for_each_in_matrix(extent, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
        lanes.store(lanes.load(from(x).at(row, channel)), to(y).to(row, channel));
      });
    });
  });
}

HWY_FLATTEN void apply_epilogue(Rows x, const EpilogueData epilogue, Extent extent, Rows y) {
  with_type_of(x, [=]<typename T>(Stored<T> typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
      lanes.store(with_epilogue<T>(lanes.load(typed(x).at(row, channel)), epilogue,
                                   row * epilogue.addend.pitch + channel, channel, lanes),
                  typed(y).to(row, channel));
    });
  });
}

HWY_INLINE Vector through_relu(Relu relu, Vector y, Vector dy) {
  return hn::IfThenElseZero(hn::And(hn::Gt(y, hn::Zero(kFloats)), hn::Lt(y, hn::Set(kFloats, relu.cap))), dy);
}

HWY_FLATTEN void mask_by_relu(Relu relu, Rows dy, Rows y, Extent extent, Rows dx) {
  with_type_of(dy, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
      lanes.store(
          through_relu(relu, lanes.load(typed(y).at(row, channel)), lanes.load(typed(dy).at(row, channel))),
          typed(dx).to(row, channel));
    });
  });
}

HWY_FLATTEN void sum_moments(Rows x, const float* pivot, Extent extent, float* sums, float* squares) {
  with_type_of(x, [=](auto typed) HWY_ATTR {
    sum_in_matrix(extent, sums, squares, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
      const Vector centred = hn::Sub(lanes.load(typed(x).at(row, channel)), lanes.load(pivot + channel));
      return Factors{centred, centred};
    });
  });
}

// The same arithmetic as with_epilogue(), so that the mask is exactly that of the forward pass.
template <typename Lanes>
HWY_INLINE Vector with_recomputed_mask(const NormGradient& norm, Vector x, Vector dy, int64_t channel,
                                       Lanes lanes) {
  if (!norm.recompute_mask) {
    return dy;
  }
  return through_relu(norm.relu,
                      hn::MulAdd(x, lanes.load(norm.scale + channel), lanes.load(norm.shift + channel)), dy);
}

HWY_FLATTEN void sum_norm_gradient(const NormGradient norm, Extent extent, float* sums, float* products,
                                   Rows masked) {
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    sum_in_matrix(extent, sums, products, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
      const Vector x = lanes.load(typed(norm.x).at(row, channel));
      Vector dy = with_recomputed_mask(norm, x, lanes.load(typed(norm.dy).at(row, channel)), channel, lanes);
      if (norm.activation) {
        dy = through_relu(norm.relu, lanes.load(typed(norm.activation).at(row, channel)), dy);
        lanes.store(dy, typed(masked).to(row, channel));
      }
      return Factors{dy, hn::Sub(x, lanes.load(norm.mean + channel))};
    });
  });
}

HWY_FLATTEN void finish_norm_gradient(const NormGradient norm, const float* slope, const float* offset,
                                      Rows addend, Extent extent, Rows dx) {
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    for_each_in_matrix(extent, [=](int64_t row, int64_t channel, auto lanes) HWY_ATTR {
      const Vector x = lanes.load(typed(norm.x).at(row, channel));
      const Vector dy =
          with_recomputed_mask(norm, x, lanes.load(typed(norm.dy).at(row, channel)), channel, lanes);
      const Vector centred = hn::Sub(x, lanes.load(norm.mean + channel));
      const Vector drift = hn::MulAdd(centred, lanes.load(slope + channel), lanes.load(offset + channel));
      const Vector sum = hn::MulAdd(dy, lanes.load(norm.scale + channel), drift);
      lanes.store(addend ? hn::Add(sum, lanes.load(typed(addend).at(row, channel))) : sum,
                  typed(dx).to(row, channel));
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
