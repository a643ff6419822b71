#include "engines/cpu/simd/channels.h"

#include <hwy/cache_control.h>

#include <algorithm>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/channels.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// Rows that go through together, a few channels at a time, so that what belongs to those channels stays in
// registers. From memory, nothing is as fast as the order of the addresses. In the cache, wide rows fall into
// one set, and evict one another.
int64_t rows_together(Extent extent) {
  return extent.cached ? (extent.channels < 512 ? 4 : 2) : std::clamp<int64_t>(128 / extent.channels, 1, 4);
}

// How far ahead a pass fetches. Narrower rows count in rows, since those of a view have gaps between them.
constexpr int64_t kElementsAhead = 512;

// Where a vector lies in each of a pass's matrices.
template <typename Lanes>
struct Cell {
  int64_t row;
  int64_t channel;
  Lanes lanes;
  bool prefetches;
  int64_t rows_ahead;

  // The hardware's own prefetch does not run far enough ahead of loops with this many instructions for each
  // line.
  template <typename T>
  HWY_INLINE Vector read(RowsOf<T> rows) const {
    if (prefetches) {
      hwy::Prefetch(rows.at(row, channel) + (rows_ahead > 0 ? rows_ahead * rows.pitch : kElementsAhead));
    }
    return lanes.load(rows.at(row, channel));
  }
  template <typename T>
  HWY_INLINE void write(Vector value, RowsOf<T> rows) const {
    lanes.store(value, rows.to(row, channel));
  }
};

// For each vector of channels and some rows: state = open(channel, lanes), visit(state, cell) in each row,
// and close(state, channel, lanes). Vectors go in pairs, which on AVX2 are a whole cache line.
template <typename Open, typename Visit, typename Close>
HWY_INLINE void sweep(Extent extent, const Open& open, const Visit& visit, const Close& close) {
  const int64_t rows_ahead = kElementsAhead / extent.channels;
  const auto block = [&]<int... Indices>(Range rows, int64_t channel, auto lanes) HWY_ATTR {
    constexpr int kVectors = sizeof...(Indices);
    // No state is default-constructed: on Arm, g++ cannot inline a vector's constructor into an implicit one.
    decltype(open(channel, lanes)) states[] = {open(channel + Indices * kLanes, lanes)...};
    int64_t row = rows.begin;
    do {
      HWY_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        visit(states[v],
              Cell<decltype(lanes)>{row, channel + v * kLanes, lanes, v * kLanes % 16 == 0, rows_ahead});
      }
    } while (++row < rows.end);
    for (int v = 0; v < kVectors; ++v) {
      close(states[v], channel + v * kLanes, lanes);
    }
  };
  const int64_t together = rows_together(extent);
  for (int64_t first = 0; first < extent.rows; first += together) {
    const Range rows{first, std::min(first + together, extent.rows)};
    int64_t channel = 0;
    for (; channel + 2 * kLanes <= extent.channels; channel += 2 * kLanes) {
      block.template operator()<0, 1>(rows, channel, AllLanes{});
    }
    for_each_vector(extent.channels - channel, [&](int64_t rest, auto lanes) HWY_ATTR {
      block.template operator()<0>(rows, channel + rest, lanes);
    });
  }
}

template <typename Open, typename Visit>
HWY_INLINE void sweep(Extent extent, const Open& open, const Visit& visit) {
  sweep(extent, open, visit, [](const auto&... /*unused*/) {});
}

// Calls body(flag) with the flag as a constant, which takes its test out of the loops.
template <typename Body>
HWY_INLINE void with_constant(bool flag, const Body& body) {
  if (flag) {
    body(std::true_type());
  } else {
    body(std::false_type());
  }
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

struct Factors {
  Vector scale;
  Vector shift;

  HWY_INLINE Vector of(Vector x) const { return hn::MulAdd(x, scale, shift); }
};

HWY_FLATTEN void apply_epilogue(Rows x, const EpilogueData epilogue, Extent extent, Rows y) {
  with_type_of(x, [=](auto typed) HWY_ATTR {
    with_constant(static_cast<bool>(epilogue.addend), [=](auto adds) HWY_ATTR {
      sweep(
          extent,
          [=](int64_t channel, auto lanes) HWY_ATTR {
            return Factors{
                epilogue.scale != nullptr ? lanes.load(epilogue.scale + channel) : hn::Set(kFloats, 1),
                epilogue.shift != nullptr ? lanes.load(epilogue.shift + channel) : hn::Zero(kFloats)};
          },
          [=](const Factors& factors, auto cell) HWY_ATTR {
            Vector value = factors.of(cell.read(typed(x)));
            if (adds) {
              value = hn::Add(value, cell.read(typed(epilogue.addend)));
            }
            cell.write(epilogue.relu ? activate(value, *epilogue.relu) : value, typed(y));
          });
    });
  });
}

HWY_INLINE Vector through_relu(Relu relu, Vector y, Vector dy) {
  return hn::IfThenElseZero(hn::And(hn::Gt(y, hn::Zero(kFloats)), hn::Lt(y, hn::Set(kFloats, relu.cap))), dy);
}

HWY_FLATTEN void mask_by_relu(Relu relu, Rows dy, Rows y, Extent extent, Rows dx) {
  with_type_of(dy, [=](auto typed) HWY_ATTR {
    sweep(
        extent, [=](int64_t /*channel*/, auto /*lanes*/) { return relu; },
        [=](Relu same, auto cell) HWY_ATTR {
          cell.write(through_relu(same, cell.read(typed(y)), cell.read(typed(dy))), typed(dx));
        });
  });
}

HWY_FLATTEN void sum_moments(Rows x, const float* pivot, Extent extent, float* sums, float* squares) {
  struct State {
    Vector pivot;
    Moments moments;
  };
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(squares, extent.channels, 0);
  with_type_of(x, [=](auto typed) HWY_ATTR {
    sweep(
        extent,
        [=](int64_t channel, auto lanes)
            HWY_ATTR { return State{lanes.load(pivot + channel), Moments::zero()}; },
        [=](State& state, auto cell) HWY_ATTR {
          const Vector centred = hn::Sub(cell.read(typed(x)), state.pivot);
          state.moments.add(centred, centred);
        },
        [=](const State& state, int64_t channel, auto lanes)
            HWY_ATTR { state.moments.add_to(sums + channel, squares + channel, lanes); });
  });
}

// One vector of a NormGradient's channels. The mask comes from the same arithmetic as in apply_epilogue(),
// and so is exactly that of the forward pass.
struct NormChannels {
  Factors forward;
  Vector mean;

  template <typename Lanes>
  HWY_INLINE static NormChannels of(const NormGradient& norm, int64_t channel, Lanes lanes) {
    return {{lanes.load(norm.scale + channel), lanes.load(norm.shift + channel)},
            lanes.load(norm.mean + channel)};
  }
};

HWY_FLATTEN void sum_norm_gradient(const NormGradient norm, Extent extent, float* sums, float* products,
                                   Rows masked) {
  struct State {
    NormChannels channels;
    Moments moments;
  };
  std::fill_n(sums, extent.channels, 0);
  std::fill_n(products, extent.channels, 0);
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    with_constant(static_cast<bool>(norm.activation), [=](auto has_activation) HWY_ATTR {
      sweep(
          extent,
          [=](int64_t channel, auto lanes)
              HWY_ATTR { return State{NormChannels::of(norm, channel, lanes), Moments::zero()}; },
          [=](State& state, auto cell) HWY_ATTR {
            const Vector x = cell.read(typed(norm.x));
            Vector dy = cell.read(typed(norm.dy));
            if (has_activation) {
              dy = through_relu(norm.relu, cell.read(typed(norm.activation)), dy);
              cell.write(dy, typed(masked));
            } else if (norm.recompute_mask) {
              dy = through_relu(norm.relu, state.channels.forward.of(x), dy);
            }
            state.moments.add(dy, hn::Sub(x, state.channels.mean));
          },
          [=](const State& state, int64_t channel, auto lanes)
              HWY_ATTR { state.moments.add_to(sums + channel, products + channel, lanes); });
    });
  });
}

HWY_FLATTEN void finish_norm_gradient(const NormGradient norm, const float* slope, const float* offset,
                                      Rows addend, Extent extent, Rows dx) {
  struct State {
    NormChannels channels;
    Factors centred;
  };
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    with_constant(norm.recompute_mask, [=](auto recomputes) HWY_ATTR {
      sweep(
          extent,
          [=](int64_t channel, auto lanes) HWY_ATTR {
            return State{NormChannels::of(norm, channel, lanes),
                         {lanes.load(slope + channel), lanes.load(offset + channel)}};
          },
          [=](const State& state, auto cell) HWY_ATTR {
            const auto& [forward, mean] = state.channels;
            const Vector x = cell.read(typed(norm.x));
            const Vector dy = cell.read(typed(norm.dy));
            const Vector sum = hn::MulAdd(recomputes ? through_relu(norm.relu, forward.of(x), dy) : dy,
                                          forward.scale, state.centred.of(hn::Sub(x, mean)));
            cell.write(addend ? hn::Add(sum, cell.read(typed(addend))) : sum, typed(dx));
          });
    });
  });
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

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

}  // namespace cnnbench::engines::simd
#endif
