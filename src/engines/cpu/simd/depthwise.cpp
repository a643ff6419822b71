#include "engines/cpu/simd/depthwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

// A block of targets and the sources that they draw on, along a line. A Stride of -2 is the gradient of 2.
template <int Size, int Stride>
struct Block {
  static constexpr int kSize = Size;
  // Seven divides the usual widths, and with seven weights fills the registers of AVX2.
  static constexpr int kTargets = Stride > 0 ? 7 : 8;
  static constexpr int kSources = Stride > 0 ? (kTargets - 1) * Stride + Size : (kTargets + Size - 1) / 2;

  // It joins the two only if it lies in [0, Size).
  static constexpr int tap(int target, int source) {
    return Stride > 0 ? source - target * Stride : target + Size - 1 - 2 * source;
  }
  static int64_t first_source(int64_t first_target, int64_t pad) {
    return Stride > 0 ? first_target * Stride - pad : (first_target + pad - (Size - 1)) / 2;
  }
};

// A bit for each of `count` positions from `first` on, set if it lies in [0, end).
HWY_INLINE uint32_t real_positions(int64_t first, int64_t count, int64_t end) {
  const auto below = [&](int64_t position) {
    return (1U << std::clamp<int64_t>(position - first, 0, count)) - 1;
  };
  return below(end) & ~below(0);
}

// Draws a stretch of memory into the cache in equal shares. The hardware's own prefetch loses track of a
// window's several rows.
class Fetcher {
 public:
  HWY_INLINE Fetcher(Rows start, int64_t pixels, int64_t shares)
      : next_(start.data), share_(round_up(divide_up(start.from(pixels).data - start.data, shares), 32)) {}

  HWY_INLINE void advance() {
    for (int64_t offset = 0; offset < share_; offset += 64) {
      __builtin_prefetch(next_ + offset, 0, 2);
    }
    next_ += share_;
  }

 private:
  const std::byte* next_;
  int64_t share_;
};

HWY_INLINE Fetcher next_sources(const Line& line, int64_t shares) {
  const std::vector<int64_t>& reach = line.stencil->reach;
  const int64_t source_columns =
      line.stencil->is_backwards ? line.stencil->across.output() : line.stencil->across.input;
  // Past an image's last line comes the next image's first.
  const int64_t pixels = line.row + 1 < std::ssize(reach) ? reach[line.row + 1] - reach[line.row] : 0;
  return {line.source.from(reach[line.row]), pixels > 0 ? pixels : source_columns, shares};
}

template <typename Shape, typename T>
HWY_NOINLINE HWY_FLATTEN void slide(const Line line, const float* kernel, int64_t pad, bool flips) {
  const cpu::Stencil& stencil = *line.stencil;
  const std::vector<cpu::Stencil::Link>& rows = stencil.rows[line.row];
  const int64_t columns = std::ssize(stencil.columns);
  const int64_t source_columns = stencil.is_backwards ? stencil.across.output() : stencil.across.input;
  const int64_t tap_step = flips ? -line.channels : line.channels;
  kernel += flips ? (Shape::kSize - 1) * line.channels : 0;
  const Stored<T> typed;
  // In a strided gradient, each block begins at a target that the first tap meets.
  const int64_t start = Shape::kTargets == 8 ? -(pad % 2) : 0;
  Fetcher fetcher =
      next_sources(line, divide_up(columns - start, Shape::kTargets) * divide_up(line.channels, kLanes));
  for (int64_t first = start; first < columns; first += Shape::kTargets) {
    const int64_t first_source = Shape::first_source(first, pad);
    const uint32_t sources = real_positions(first_source, Shape::kSources, source_columns);
    const uint32_t targets = real_positions(first, Shape::kTargets, columns);
    for_each_vector(line.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      fetcher.advance();
      Vector sums[Shape::kTargets];
      unrolled<Shape::kTargets>([&](auto target) HWY_ATTR { sums[target] = hn::Zero(kFloats); });
      for (const cpu::Stencil::Link& down : rows) {
        Vector weights[Shape::kSize];
        const float* weight = kernel + down.tap * line.channels + channel;
        unrolled<Shape::kSize>([&](auto tap)
                                   HWY_ATTR { weights[tap] = lanes.load(weight + tap * tap_step); });
        const T* source = typed(line.source).at(down.pixel + first_source, channel);
        unrolled<Shape::kSources>([&](auto j) HWY_ATTR {
          if (HWY_LIKELY(sources & 1U << j)) {
            const Vector x = lanes.load(source);
            unrolled<Shape::kTargets>([&](auto target) HWY_ATTR {
              if constexpr (constexpr int kTap = Shape::tap(target, j); kTap >= 0 && kTap < Shape::kSize) {
                sums[target] = hn::MulAdd(x, weights[kTap], sums[target]);
              }
            });
          }
          source += line.source.pitch;
        });
      }
      const EpilogueData& epilogue = line.epilogue;
      if (epilogue.shift != nullptr) {
        const Vector scale =
            epilogue.scale != nullptr ? lanes.load(epilogue.scale + channel) : hn::Set(kFloats, 1);
        const Vector shift = lanes.load(epilogue.shift + channel);
        unrolled<Shape::kTargets>([&](auto target)
                                      HWY_ATTR { sums[target] = hn::MulAdd(sums[target], scale, shift); });
      }
      if (epilogue.addend) {
        unrolled<Shape::kTargets>([&](auto target) HWY_ATTR {
          if (HWY_LIKELY(targets & 1U << target)) {
            sums[target] =
                hn::Add(sums[target], lanes.load(typed(epilogue.addend).at(first + target, channel)));
          }
        });
      }
      if (epilogue.relu) {
        unrolled<Shape::kTargets>([&](auto target)
                                      HWY_ATTR { sums[target] = activate(sums[target], *epilogue.relu); });
      }
      T* to = typed(line.target).to(first, channel);
      unrolled<Shape::kTargets>([&](auto target) HWY_ATTR {
        if (HWY_LIKELY(targets & 1U << target)) {
          lanes.store(sums[target], to);
        }
        to += line.target.pitch;
      });
    });
  }
}

template <typename Shape, typename T>
HWY_NOINLINE HWY_FLATTEN void correlate_blocks(const Line line, float* totals) {
  const cpu::Stencil& stencil = *line.stencil;
  const std::vector<cpu::Stencil::Link>& rows = stencil.rows[line.row];
  const int64_t columns = std::ssize(stencil.columns);
  const Stored<T> typed;
  const int64_t shares = divide_up(columns, Shape::kTargets) * divide_up(line.channels, kLanes);
  Fetcher fetchers[] = {next_sources(line, shares), {line.target.from(columns), columns, shares}};
  for (int64_t first = 0; first < columns; first += Shape::kTargets) {
    const int64_t first_source = Shape::first_source(first, stencil.across.pad_before);
    const uint32_t sources = real_positions(first_source, Shape::kSources, stencil.across.input);
    const uint32_t targets = real_positions(first, Shape::kTargets, columns);
    for_each_vector(line.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      fetchers[0].advance();
      fetchers[1].advance();
      Vector dy[Shape::kTargets];
      unrolled<Shape::kTargets>([&](auto target) HWY_ATTR {
        dy[target] = HWY_LIKELY(targets & 1U << target)
                         ? lanes.load(typed(line.target).at(first + target, channel))
                         : hn::Zero(kFloats);
      });
      for (const cpu::Stencil::Link& down : rows) {
        Vector sums[Shape::kSize];
        float* total = totals + down.tap * line.channels + channel;
        unrolled<Shape::kSize>([&](auto tap) HWY_ATTR {
          sums[tap] = lanes.load(static_cast<const float*>(total) + tap * line.channels);
        });
        const T* source = typed(line.source).at(down.pixel + first_source, channel);
        unrolled<Shape::kSources>([&](auto j) HWY_ATTR {
          if (HWY_LIKELY(sources & 1U << j)) {
            const Vector x = lanes.load(source);
            unrolled<Shape::kTargets>([&](auto target) HWY_ATTR {
              if constexpr (constexpr int kTap = Shape::tap(target, j); kTap >= 0 && kTap < Shape::kSize) {
                sums[kTap] = hn::MulAdd(x, dy[target], sums[kTap]);
              }
            });
          }
          source += line.source.pitch;
        });
        unrolled<Shape::kSize>([&](auto tap)
                                   HWY_ATTR { lanes.store(sums[tap], total + tap * line.channels); });
      }
    });
  }
}

// Calls body<Size, T>().
template <typename Body>
HWY_INLINE void with_size(const Line& line, const Body& body) {
  with_type_of(line.source, [&]<typename T>(Stored<T> /*typed*/) HWY_ATTR {
    unrolled<3>([&](auto index) HWY_ATTR {
      if (line.stencil->across.size == 3 + 2 * index) {
        body.template operator()<3 + 2 * index, T>();
      }
    });
  });
}

void slide_weights(const Line& line, const float* kernel) {
  const WindowAxis& across = line.stencil->across;
  const bool backwards = line.stencil->is_backwards;
  with_size(line, [&]<int Size, typename T>() HWY_ATTR {
    if (across.stride == 1) {  // its gradient is a convolution too, with the taps reversed
      slide<Block<Size, 1>, T>(line, kernel, backwards ? Size - 1 - across.pad_before : across.pad_before,
                               backwards);
    } else if (backwards) {
      slide<Block<Size, -2>, T>(line, kernel, across.pad_before, false);
    } else {
      slide<Block<Size, 2>, T>(line, kernel, across.pad_before, false);
    }
  });
}

void slide_correlation(const Line& line, float* sums) {
  with_size(line, [&]<int Size, typename T>() HWY_ATTR {
    if (line.stencil->across.stride == 1) {
      correlate_blocks<Block<Size, 1>, T>(line, sums);
    } else {
      correlate_blocks<Block<Size, 2>, T>(line, sums);
    }
  });
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(slide_weights);
HWY_EXPORT(slide_correlation);

void slide_weights(const Line& line, const float* kernel) {
  HWY_DYNAMIC_DISPATCH(slide_weights)(line, kernel);
}

void slide_correlation(const Line& line, float* sums) { HWY_DYNAMIC_DISPATCH(slide_correlation)(line, sums); }

}  // namespace cnnbench::engines::simd
#endif
