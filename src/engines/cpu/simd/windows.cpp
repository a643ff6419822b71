#include "engines/cpu/simd/windows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

using Link = cpu::Stencil::Link;

constexpr hn::Rebind<int32_t, Floats> kIntegers;
constexpr hn::Rebind<uint8_t, Floats> kBytes;

// Vectors of channels that go through a window together, and so share the cost of its loops.
template <int Count, typename Lanes>
struct Group {
  static constexpr int kCount = Count;
  int64_t first;
  Lanes lanes;

  // Calls body(vector, channel), unrolled so that arrays of vectors stay in registers.
  template <typename Body>
  HWY_INLINE void each(const Body& body) const {
    HWY_UNROLL(4)
    for (int v = 0; v < Count; ++v) {
      body(v, first + v * kLanes);
    }
  }
};

template <typename Body>
HWY_INLINE void for_each_group(const Line& line, const Body& body) {
  const int64_t channels = line.channels;
  int64_t first = line.first_channel;
  for (; first + 4 * kLanes <= channels; first += 4 * kLanes) {
    body(Group<4, AllLanes>{first});
  }
  if (first + 2 * kLanes <= channels) {
    body(Group<2, AllLanes>{first});
    first += 2 * kLanes;
  }
  for (; first < channels; first += kLanes) {
    body(Group<1, FirstLanes>{first, {static_cast<size_t>(std::min(kLanes, channels - first))}});
  }
}

template <typename Body>
HWY_INLINE void for_each_link(const std::vector<Link>& rows, const std::vector<Link>& columns,
                              const Body& body) {
  for (const Link& down : rows) {
    for (const Link& across : columns) {
      body(Link{.pixel = down.pixel + across.pixel,
                .tap = down.tap + across.tap,
                .share = down.share * across.share});
    }
  }
}

// Draws the sources of the next line into the cache, a share for each pixel of this one. The hardware's own
// prefetch loses track of a window's several rows.
class Lookahead {
 public:
  HWY_INLINE explicit Lookahead(const Line& line) : stride_(line.source.from(1).data - line.source.data) {
    const cpu::Stencil& stencil = *line.stencil;
    const int64_t row = std::min(line.row + 1, std::ssize(stencil.rows) - 1);
    const int64_t begin = stencil.reach[line.row];
    next_ = line.source.from(begin).data;
    bytes_per_pixel_ = (stencil.reach[row] - begin) * stride_ / std::ssize(stencil.columns);
  }

  HWY_INLINE void advance() {
    for (int64_t offset = 0; offset < bytes_per_pixel_; offset += 64) {
      __builtin_prefetch(next_ + offset, 0, 2);
    }
    next_ += bytes_per_pixel_;
  }

 private:
  int64_t stride_;
  const std::byte* next_;
  int64_t bytes_per_pixel_;
};

// Each target is the sum of its sources, each added by add(sum, source, link, channel, lanes).
template <typename Add>
HWY_INLINE void sum_over_links(const Line line, const Add& add) {
  const std::vector<Link>& rows = line.stencil->rows[line.row];
  with_type_of(line.source, [&]<typename T>(Stored<T> typed) HWY_ATTR {
    int64_t column = 0;
    Lookahead lookahead(line);
    for (const std::vector<Link>& columns : line.stencil->columns) {
      lookahead.advance();
      for_each_group(line, [&](auto group) HWY_ATTR {
        Vector sums[decltype(group)::kCount];
        group.each([&](int v, int64_t /*channel*/) HWY_ATTR { sums[v] = hn::Zero(kFloats); });
        for_each_link(rows, columns, [&](Link link) HWY_ATTR {
          group.each([&](int v, int64_t channel) HWY_ATTR {
            sums[v] = add(sums[v], group.lanes.load(typed(line.source).at(link.pixel, channel)), link,
                          channel, group.lanes);
          });
        });
        group.each([&](int v, int64_t channel) HWY_ATTR {
          group.lanes.store(
              with_epilogue<T>(sums[v], line.epilogue, column * line.epilogue.addend.pitch + channel, channel,
                               group.lanes),
              typed(line.target).to(column, channel));
        });
      });
      ++column;
    }
  });
}

HWY_FLATTEN void pool_maxima(const Line line, uint8_t* winners) {
  const std::vector<Link>& rows = line.stencil->rows[line.row];
  with_type_of(line.source, [&](auto typed) HWY_ATTR {
    int64_t column = 0;
    Lookahead lookahead(line);
    for (const std::vector<Link>& columns : line.stencil->columns) {
      lookahead.advance();
      for_each_group(line, [&](auto group) HWY_ATTR {
        Vector best[decltype(group)::kCount];
        hn::Vec<decltype(kIntegers)> winner[decltype(group)::kCount];
        group.each([&](int v, int64_t /*channel*/) HWY_ATTR {
          best[v] = hn::Neg(hn::Inf(kFloats));
          winner[v] = hn::Set(kIntegers, static_cast<int32_t>(rows[0].tap + columns[0].tap));
        });
        for_each_link(rows, columns, [&](Link link) HWY_ATTR {
          const auto tap = hn::Set(kIntegers, static_cast<int32_t>(link.tap));
          group.each([&](int v, int64_t channel) HWY_ATTR {
            const Vector cell = group.lanes.load(typed(line.source).at(link.pixel, channel));
            const auto wins = hn::Or(hn::Gt(cell, best[v]), hn::IsNaN(cell));
            best[v] = hn::IfThenElse(wins, cell, best[v]);
            winner[v] = hn::IfThenElse(hn::RebindMask(kIntegers, wins), tap, winner[v]);
          });
        });
        group.each([&](int v, int64_t channel) HWY_ATTR {
          group.lanes.store(best[v], typed(line.target).to(column, channel));
          group.lanes.store(hn::DemoteTo(kBytes, winner[v]), winners + column * line.channels + channel);
        });
      });
      ++column;
    }
  });
}

HWY_FLATTEN void route_to_winners(const Line& line, const uint8_t* winners) {
  sum_over_links(line, [winners, channels = line.channels](Vector sum, Vector dy, Link link, int64_t channel,
                                                           auto lanes) HWY_ATTR {
    const auto winner = hn::PromoteTo(kIntegers, lanes.load(winners + link.pixel * channels + channel));
    const auto won = hn::Eq(winner, hn::Set(kIntegers, static_cast<int32_t>(link.tap)));
    return hn::MaskedAddOr(sum, hn::RebindMask(kFloats, won), sum, dy);
  });
}

HWY_FLATTEN void sum_shares(const Line& line) {
  sum_over_links(line, [](Vector sum, Vector source, Link link, int64_t /*channel*/, auto /*lanes*/)
                           HWY_ATTR { return hn::MulAdd(source, hn::Set(kFloats, link.share), sum); });
}

HWY_FLATTEN void sum_weighted(const Line& line, const float* kernel) {
  sum_over_links(line, [kernel, channels = line.channels](Vector sum, Vector source, Link link,
                                                          int64_t channel, auto lanes) HWY_ATTR {
    return hn::MulAdd(source, lanes.load(kernel + link.tap * channels + channel), sum);
  });
}

HWY_FLATTEN void correlate(const Line line, float* sums) {
  const WindowAxis columns = line.stencil->across;
  const int64_t outputs = columns.output();
  for (int64_t tap = 0; tap < columns.size; ++tap) {
    // The columns of dy for which this tap lies on a real cell.
    const int64_t shift = tap * columns.dilation - columns.pad_before;
    const int64_t begin = divide_up(std::max<int64_t>(-shift, 0), columns.stride);
    const int64_t end =
        std::min(outputs, divide_up(std::max<int64_t>(columns.input - shift, 0), columns.stride));
    with_type_of(line.source, [&](auto typed) HWY_ATTR {
      for (const Link& down : line.stencil->rows[line.row]) {
        float* totals = sums + (down.tap + tap) * line.channels;
        for_each_group(line, [&](auto group) HWY_ATTR {
          Vector sum[decltype(group)::kCount];
          group.each([&](int v, int64_t /*channel*/) HWY_ATTR { sum[v] = hn::Zero(kFloats); });
          for (int64_t column = begin; column < end; ++column) {
            const int64_t pixel = down.pixel + column * columns.stride + shift;
            group.each([&](int v, int64_t channel) HWY_ATTR {
              sum[v] = hn::MulAdd(group.lanes.load(typed(line.source).at(pixel, channel)),
                                  group.lanes.load(typed(line.target).at(column, channel)), sum[v]);
            });
          }
          group.each([&](int v, int64_t channel) HWY_ATTR {
            group.lanes.store(hn::Add(sum[v], group.lanes.load(totals + channel)), totals + channel);
          });
        });
      }
    });
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(pool_maxima);
HWY_EXPORT(route_to_winners);
HWY_EXPORT(sum_shares);
HWY_EXPORT(sum_weighted);
HWY_EXPORT(correlate);

void pool_maxima(const Line& line, uint8_t* winners) { HWY_DYNAMIC_DISPATCH(pool_maxima)(line, winners); }

void route_to_winners(const Line& line, const uint8_t* winners) {
  HWY_DYNAMIC_DISPATCH(route_to_winners)(line, winners);
}

void sum_shares(const Line& line) { HWY_DYNAMIC_DISPATCH(sum_shares)(line); }

void sum_weighted(const Line& line, const float* kernel) { HWY_DYNAMIC_DISPATCH(sum_weighted)(line, kernel); }

void correlate(const Line& line, float* sums) { HWY_DYNAMIC_DISPATCH(correlate)(line, sums); }

}  // namespace cnnbench::engines::simd
#endif
