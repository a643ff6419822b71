#include "input/simd/resample.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "input/simd/resample.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cnnbench::input::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Red, green, blue and a spare lane: the vector width that every CPU has.
using Pixel = float __attribute__((vector_size(16)));

// In both functions, a kTaps of 0 stands for a count that is known only at run time.

// The values from `begin` to `end` of one output row, before its columns are blended.
template <int kTaps>
void blend_rows(const Image& image, const Tap* taps, int64_t count, int64_t begin, int64_t end,
                float* HWY_RESTRICT blended) {
  const auto blend = [&](auto floats, int64_t i) HWY_ATTR {
    const hn::Rebind<uint8_t, decltype(floats)> bytes;
    const hn::RebindToSigned<decltype(floats)> integers;
    auto sum = hn::Zero(floats);
    for (int64_t t = 0; t < (kTaps > 0 ? kTaps : count); ++t) {
      const auto values = hn::PromoteTo(integers, hn::LoadU(bytes, image.row(taps[t].source) + i));
      sum = hn::MulAdd(hn::ConvertTo(floats, values), hn::Set(floats, taps[t].weight), sum);
    }
    hn::StoreU(sum, floats, blended + i);
  };
  const hn::ScalableTag<float> wide;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  if (end - begin < lanes) {
    for (int64_t i = begin; i < end; ++i) {
      blend(hn::CappedTag<float, 1>(), i);
    }
    return;
  }
  for (int64_t i = begin; i < end; i += lanes) {
    blend(wide, std::min(i, end - lanes));  // the last vector overlaps the one before
  }
}

template <int kTaps>
void blend_columns(const float* blended, const Tap* taps, int64_t count, int64_t width, Pixel offsets,
                   float* HWY_RESTRICT output) {
  const int64_t per_pixel = kTaps > 0 ? kTaps : count;
  const auto blend = [&](int64_t x) HWY_ATTR {
    Pixel sum = offsets;
    for (int64_t t = x * per_pixel; t < (x + 1) * per_pixel; ++t) {
      Pixel pixel;
      std::memcpy(&pixel, blended + taps[t].source, sizeof(Pixel));
      sum += pixel * taps[t].weight;
    }
    return sum;
  };
  // Each spare lane is overwritten by the next pixel. The last one could land in another thread's image.
  for (int64_t x = 0; x < width - 1; ++x) {
    const Pixel pixel = blend(x);
    std::memcpy(output + 3 * x, &pixel, sizeof(Pixel));
  }
  const Pixel last = blend(width - 1);
  std::memcpy(output + 3 * (width - 1), &last, 3 * sizeof(float));
}

template <int kTaps>
void resample_with(const Image& image, const AxisTaps& rows, const AxisTaps& columns,
                   const Normalization& normalization, float* output) {
  std::vector<Tap> across = columns.taps;  // with sources that count values, not pixels
  for (Tap& tap : across) {
    tap = {.source = 3 * tap.source, .weight = tap.weight * normalization.scale};
  }
  const auto [leftmost, rightmost] = std::ranges::minmax(across, {}, &Tap::source);
  const Pixel offsets = {normalization.offsets[0], normalization.offsets[1], normalization.offsets[2], 0};
  std::vector<float> blended(image.size.width * 3 + 1);  // one more for the last pixel's spare lane
  const int64_t width = columns.size();
  for (int64_t y = 0; y < rows.size(); ++y) {
    blend_rows<kTaps>(image, &rows.taps[y * rows.per_pixel], rows.per_pixel, leftmost.source,
                      rightmost.source + 3, blended.data());
    blend_columns<kTaps>(blended.data(), across.data(), columns.per_pixel, width, offsets,
                         output + y * width * 3);
  }
}

void resample(const Image& image, const AxisTaps& rows, const AxisTaps& columns,
              const Normalization& normalization, float* output) {
  if (rows.per_pixel == 2 && columns.per_pixel == 2) {
    resample_with<2>(image, rows, columns, normalization, output);
  } else {
    resample_with<0>(image, rows, columns, normalization, output);
  }
}

}  // namespace
}  // namespace cnnbench::input::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::input::simd {

HWY_EXPORT(resample);

void resample(const Image& image, const AxisTaps& rows, const AxisTaps& columns,
              const Normalization& normalization, std::span<float> output) {
  HWY_DYNAMIC_DISPATCH(resample)(image, rows, columns, normalization, output.data());
}

}  // namespace cnnbench::input::simd
#endif
