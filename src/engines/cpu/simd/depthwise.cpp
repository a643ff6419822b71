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
      next_sources(line, divide_up(columns - start, Shape::kTargets) * (line.channels / kLanes));
  for (int64_t first = start; first < columns; first += Shape::kTargets) {
    const int64_t first_source = Shape::first_source(first, pad);
    const uint32_t sources = real_positions(first_source, Shape::kSources, source_columns);
    const uint32_t targets = real_positions(first, Shape::kTargets, columns);
    for (int64_t channel = 0; channel + kLanes <= line.channels; channel += kLanes) {
      fetcher.advance();
      Vector sums[Shape::kTargets];
      unrolled<Shape::kTargets>([&](int target) HWY_ATTR { sums[target] = hn::Zero(kFloats); });
      for (const cpu::Stencil::Link& down : rows) {
        Vector weights[Shape::kSize];
        const float* weight = kernel + down.tap * line.channels + channel;
        unrolled<Shape::kSize>([&](int tap)
                                   HWY_ATTR { weights[tap] = AllLanes::load(weight + tap * tap_step); });
        const T* source = typed(line.source).at(down.pixel + first_source, channel);
        unrolled<Shape::kSources>([&](int j) HWY_ATTR {
          if (HWY_LIKELY(sources & 1U << j)) {
            const Vector x = AllLanes::load(source);
            unrolled<Shape::kTargets>([&](int target) HWY_ATTR {
              if (const int tap = Shape::tap(target, j); tap >= 0 && tap < Shape::kSize) {
                sums[target] = hn::MulAdd(x, weights[tap], sums[target]);
              }
            });
          }
          source += line.source.pitch;
        });
      }
      const EpilogueData& epilogue = line.epilogue;
      if (epilogue.shift != nullptr) {
        const Vector scale =
            epilogue.scale != nullptr ? AllLanes::load(epilogue.scale + channel) : hn::Set(kFloats, 1);
        const Vector shift = AllLanes::load(epilogue.shift + channel);
        unrolled<Shape::kTargets>([&](int target)
                                      HWY_ATTR { sums[target] = hn::MulAdd(sums[target], scale, shift); });
      }
      if (epilogue.addend) {
        unrolled<Shape::kTargets>([&](int target) HWY_ATTR {
          if (HWY_LIKELY(targets & 1U << target)) {
            sums[target] =
                hn::Add(sums[target], AllLanes::load(typed(epilogue.addend).at(first + target, channel)));
          }
        });
      }
      if (epilogue.relu) {
        unrolled<Shape::kTargets>([&](int target)
                                      HWY_ATTR { sums[target] = activate(sums[target], *epilogue.relu); });
      }
      T* to = typed(line.target).to(first, channel);
      unrolled<Shape::kTargets>([&](int target) HWY_ATTR {
        if (HWY_LIKELY(targets & 1U << target)) {
          AllLanes::store(sums[target], to);
        }
        to += line.target.pitch;
      });
    }
  }
}

template <typename Shape, typename T>
HWY_NOINLINE HWY_FLATTEN void correlate_blocks(const Line line, float* totals) {
  const cpu::Stencil& stencil = *line.stencil;
  const std::vector<cpu::Stencil::Link>& rows = stencil.rows[line.row];
  const int64_t columns = std::ssize(stencil.columns);
  const Stored<T> typed;
  const int64_t shares = divide_up(columns, Shape::kTargets) * (line.channels / kLanes);
  Fetcher fetchers[] = {next_sources(line, shares), {line.target.from(columns), columns, shares}};
  for (int64_t first = 0; first < columns; first += Shape::kTargets) {
    const int64_t first_source = Shape::first_source(first, stencil.across.pad_before);
    const uint32_t sources = real_positions(first_source, Shape::kSources, stencil.across.input);
    const uint32_t targets = real_positions(first, Shape::kTargets, columns);
    for (int64_t channel = 0; channel + kLanes <= line.channels; channel += kLanes) {
      fetchers[0].advance();
      fetchers[1].advance();
      Vector dy[Shape::kTargets];
      unrolled<Shape::kTargets>([&](int target) HWY_ATTR {
        dy[target] = HWY_LIKELY(targets & 1U << target)
                         ? AllLanes::load(typed(line.target).at(first + target, channel))
                         : hn::Zero(kFloats);
      });
      for (const cpu::Stencil::Link& down : rows) {
        Vector sums[Shape::kSize];
        float* total = totals + down.tap * line.channels + channel;
        unrolled<Shape::kSize>([&](int tap) HWY_ATTR {
          sums[tap] = AllLanes::load(static_cast<const float*>(total) + tap * line.channels);
        });
        const T* source = typed(line.source).at(down.pixel + first_source, channel);
        unrolled<Shape::kSources>([&](int j) HWY_ATTR {
          if (HWY_LIKELY(sources & 1U << j)) {
            const Vector x = AllLanes::load(source);
            unrolled<Shape::kTargets>([&](int target) HWY_ATTR {
              if (const int tap = Shape::tap(target, j); tap >= 0 && tap < Shape::kSize) {
                sums[tap] = hn::MulAdd(x, dy[target], sums[tap]);
              }
            });
          }
          source += line.source.pitch;
        });
        unrolled<Shape::kSize>([&](int tap)
                                   HWY_ATTR { AllLanes::store(sums[tap], total + tap * line.channels); });
      }
    }
  }
}

// Calls body<Size, T>() if there is a kernel for the line, and returns how many channels that has taken.
template <typename Body>
HWY_INLINE int64_t with_size(const Line& line, const Body& body) {
  const WindowAxis& across = line.stencil->across;
  const auto with_type = [&]<typename T>() HWY_ATTR {
    across.size == 3   ? body.template operator()<3, T>()
    : across.size == 5 ? body.template operator()<5, T>()
                       : body.template operator()<7, T>();
    return line.channels / kLanes * kLanes;
  };
  if ((across.size != 3 && across.size != 5 && across.size != 7) || across.stride > 2 ||
      across.dilation > 1 || line.channels < kLanes) {
    return 0;
  }
#if HWY_TARGET == HWY_AVX3_ZEN4  // no other has bf16, and each kernel takes long to compile
  if (line.source.bf16) {
    return with_type.template operator()<Bf16>();
  }
#endif
  return line.source.bf16 ? 0 : with_type.template operator()<float>();
}

int64_t slide_weights(const Line& line, const float* kernel) {
  const WindowAxis& across = line.stencil->across;
  const bool backwards = line.stencil->is_backwards;
  return with_size(line, [&]<int Size, typename T>() HWY_ATTR {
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

int64_t slide_correlation(const Line& line, float* sums) {
  return with_size(line, [&]<int Size, typename T>() HWY_ATTR {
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

int64_t slide_weights(const Line& line, const float* kernel) {
  return HWY_DYNAMIC_DISPATCH(slide_weights)(line, kernel);
}

int64_t slide_correlation(const Line& line, float* sums) {
  return HWY_DYNAMIC_DISPATCH(slide_correlation)(line, sums);
}

}  // namespace cnnbench::engines::simd
#endif
