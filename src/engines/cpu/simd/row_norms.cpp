#include "engines/cpu/simd/row_norms.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/row_norms.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// Rows go through together, since each alone is one long chain of additions.
constexpr int kTogether = 4;

// Calls body(count, first row) with the count as a constant.
template <typename Body>
HWY_INLINE void for_each_row_group(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + kTogether <= rows; row += kTogether) {
    body(std::integral_constant<int, kTogether>(), row);
  }
  for (; row < rows; ++row) {
    body(std::integral_constant<int, 1>(), row);
  }
}

HWY_INLINE Vector only_used(Vector x, Vector /*otherwise*/, AllLanes /*lanes*/) { return x; }
HWY_INLINE Vector only_used(Vector x, Vector otherwise, FirstLanes lanes) {
  return hn::IfThenElse(hn::FirstN(kFloats, lanes.count), x, otherwise);
}

// Sets each of `totals`, in all its lanes, to `factor` times the sum of term(row, channel, lanes) along its
// row.
template <int Count, typename Term>
HWY_INLINE void sum_along(int64_t channels, float factor, Vector (&totals)[Count], const Term& term) {
  unrolled<Count>([&](int row) HWY_ATTR { totals[row] = hn::Zero(kFloats); });
  for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    unrolled<Count>([&](int row) HWY_ATTR {
      totals[row] = hn::Add(totals[row], only_used(term(row, channel, lanes), hn::Zero(kFloats), lanes));
    });
  });
  unrolled<Count>([&](int row) HWY_ATTR {
    totals[row] = hn::Mul(hn::SumOfLanes(kFloats, totals[row]), hn::Set(kFloats, factor));
  });
}

template <int Count, typename T>
HWY_INLINE void find_moments(RowsOf<T> x, int64_t channels, float epsilon, Vector (&mean)[Count],
                             Vector (&inverse_deviation)[Count]) {
  const float share = 1 / static_cast<float>(channels);
  sum_along(channels, share, mean,
            [&](int row, int64_t channel, auto lanes) HWY_ATTR { return lanes.load(x.at(row, channel)); });
  sum_along(channels, share, inverse_deviation, [&](int row, int64_t channel, auto lanes) HWY_ATTR {
    __builtin_prefetch(x.at(row + 2 * Count, channel));
    const Vector centred = hn::Sub(lanes.load(x.at(row, channel)), mean[row]);
    return hn::Mul(centred, centred);
  });
  unrolled<Count>([&](int row) HWY_ATTR {
    inverse_deviation[row] =
        hn::Div(hn::Set(kFloats, 1), hn::Sqrt(hn::Add(inverse_deviation[row], hn::Set(kFloats, epsilon))));
  });
}

HWY_FLATTEN void normalize_rows(const RowNorm norm, const float* beta, Extent extent, Rows y) {
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    for_each_row_group(extent.rows, [=](auto count, int64_t first) HWY_ATTR {
      const auto x = typed(norm.x.from(first));
      Vector mean[count];
      Vector inverse_deviation[count];
      find_moments(x, extent.channels, norm.epsilon, mean, inverse_deviation);
      for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        const Vector scale = lanes.load(norm.gamma + channel);
        const Vector shift = lanes.load(beta + channel);
        unrolled<count>([&](int row) HWY_ATTR {
          __builtin_prefetch(typed(y).at(first + row + count, channel));
          const Vector standard =
              hn::Mul(hn::Sub(lanes.load(x.at(row, channel)), mean[row]), inverse_deviation[row]);
          lanes.store(hn::MulAdd(standard, scale, shift), typed(y).to(first + row, channel));
        });
      });
    });
  });
}

HWY_FLATTEN void row_norm_gradient(const RowNorm norm, Rows all_dy, Rows addend, Extent extent,
                                   const RowNormGradients of) {
  std::fill_n(of.gamma, extent.channels, 0);
  std::fill_n(of.beta, extent.channels, 0);
  const float share = 1 / static_cast<float>(extent.channels);
  with_type_of(norm.x, [=](auto typed) HWY_ATTR {
    for_each_row_group(extent.rows, [=](auto count, int64_t first) HWY_ATTR {
      const auto x = typed(norm.x.from(first));
      const auto dy = typed(all_dy.from(first));
      Vector mean[count];
      Vector inverse_deviation[count];
      find_moments(x, extent.channels, norm.epsilon, mean, inverse_deviation);
      const auto standard = [&](int row, int64_t channel, auto lanes) HWY_ATTR {
        return hn::Mul(hn::Sub(lanes.load(x.at(row, channel)), mean[row]), inverse_deviation[row]);
      };
      const auto scaled = [&](int row, int64_t channel, auto lanes) HWY_ATTR {
        return hn::Mul(lanes.load(dy.at(row, channel)), lanes.load(norm.gamma + channel));
      };
      Vector offset[count];
      Vector slope[count];
      sum_along(extent.channels, share, offset, scaled);
      sum_along(extent.channels, share, slope, [&](int row, int64_t channel, auto lanes) HWY_ATTR {
        __builtin_prefetch(dy.at(row + 2 * count, channel));
        return hn::Mul(scaled(row, channel, lanes), standard(row, channel, lanes));
      });
      for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        Vector dgamma = hn::Zero(kFloats);
        Vector dbeta = hn::Zero(kFloats);
        unrolled<count>([&](int row) HWY_ATTR {
          const Vector y = standard(row, channel, lanes);
          const Vector gradient = lanes.load(dy.at(row, channel));
          dgamma = hn::MulAdd(gradient, y, dgamma);
          dbeta = hn::Add(gradient, dbeta);
          const Vector dx =
              hn::Mul(hn::NegMulAdd(y, slope[row], hn::Sub(scaled(row, channel, lanes), offset[row])),
                      inverse_deviation[row]);
          lanes.store(addend ? hn::Add(dx, lanes.load(typed(addend).at(first + row, channel))) : dx,
                      typed(of.x).to(first + row, channel));
        });
        lanes.store(hn::Add(dgamma, lanes.load(static_cast<const float*>(of.gamma) + channel)),
                    of.gamma + channel);
        lanes.store(hn::Add(dbeta, lanes.load(static_cast<const float*>(of.beta) + channel)),
                    of.beta + channel);
      });
    });
  });
}

HWY_FLATTEN void softmax_rows(Rows all_x, float scale, Extent extent, Rows all_y) {
  with_type_of(all_x, [=](auto typed) HWY_ATTR {
    for_each_row_group(extent.rows, [=](auto count, int64_t first) HWY_ATTR {
      const auto x = typed(all_x.from(first));
      const auto y = typed(all_y.from(first));
      const Vector factor = hn::Set(kFloats, scale);
      Vector most[count];
      unrolled<count>([&](int row) HWY_ATTR { most[row] = hn::Set(kFloats, -INFINITY); });
      for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        unrolled<count>([&](int row) HWY_ATTR {
          most[row] = hn::Max(most[row],
                              only_used(hn::Mul(lanes.load(x.at(row, channel)), factor), most[row], lanes));
        });
      });
      unrolled<count>([&](int row) HWY_ATTR { most[row] = hn::MaxOfLanes(kFloats, most[row]); });
      Vector total[count];
      sum_along(extent.channels, 1, total, [&](int row, int64_t channel, auto lanes) HWY_ATTR {
        const Vector power = exp_of(hn::MulSub(lanes.load(x.at(row, channel)), factor, most[row]));
        lanes.store(power, y.to(row, channel));
        return power;
      });
      unrolled<count>([&](int row) HWY_ATTR {
        const Vector inverse = hn::Div(hn::Set(kFloats, 1), total[row]);
        for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
          lanes.store(hn::Mul(lanes.load(y.at(row, channel)), inverse), y.to(row, channel));
        });
      });
    });
  });
}

HWY_FLATTEN void softmax_gradient_rows(Rows all_dy, Rows all_y, float scale, Extent extent, Rows dx) {
  with_type_of(all_y, [=](auto typed) HWY_ATTR {
    for_each_row_group(extent.rows, [=](auto count, int64_t first) HWY_ATTR {
      const auto dy = typed(all_dy.from(first));
      const auto y = typed(all_y.from(first));
      Vector expected[count];
      sum_along(extent.channels, 1, expected, [&](int row, int64_t channel, auto lanes) HWY_ATTR {
        return hn::Mul(lanes.load(dy.at(row, channel)), lanes.load(y.at(row, channel)));
      });
      for_each_vector(extent.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        unrolled<count>([&](int row) HWY_ATTR {
          const Vector share = hn::Mul(lanes.load(y.at(row, channel)), hn::Set(kFloats, scale));
          lanes.store(hn::Mul(hn::Sub(lanes.load(dy.at(row, channel)), expected[row]), share),
                      typed(dx).to(first + row, channel));
        });
      });
    });
  });
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(row_norm_gradient);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(softmax_gradient_rows);

void normalize_rows(const RowNorm& norm, const float* beta, Extent extent, Rows y) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(norm, beta, extent, y);
}

void row_norm_gradient(const RowNorm& norm, Rows dy, Rows addend, Extent extent, const RowNormGradients& of) {
  HWY_DYNAMIC_DISPATCH(row_norm_gradient)(norm, dy, addend, extent, of);
}

void softmax_rows(Rows x, float scale, Extent extent, Rows y) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(x, scale, extent, y);
}

void softmax_gradient_rows(Rows dy, Rows y, float scale, Extent extent, Rows dx) {
  HWY_DYNAMIC_DISPATCH(softmax_gradient_rows)(dy, y, scale, extent, dx);
}

}  // namespace cnnbench::engines::simd
#endif
