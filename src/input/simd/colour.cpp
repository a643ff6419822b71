#include "input/simd/colour.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "input/simd/colour.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cnnbench::input::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
using Vector = hn::Vec<decltype(kFloats)>;
constexpr size_t kGroupValues = 3 * hn::MaxLanes(kFloats);  // of as many pixels as a vector has lanes

HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }

// Calls change(red, green, blue), which updates them, on each group of pixels.
template <typename Change>
HWY_INLINE void change_pixels(std::span<float> pixels, const Change& change) {
  const auto change_group = [&](float* values) HWY_ATTR {
    Vector red;
    Vector green;
    Vector blue;
    hn::LoadInterleaved3(kFloats, values, red, green, blue);
    change(red, green, blue);
    hn::StoreInterleaved3(red, green, blue, kFloats, values);
  };
  for (; pixels.size() >= kGroupValues; pixels = pixels.subspan(kGroupValues)) {
    change_group(pixels.data());
  }
  std::array<float, kGroupValues> rest{};
  std::ranges::copy(pixels, rest.begin());
  change_group(rest.data());
  std::copy_n(rest.begin(), pixels.size(), pixels.begin());
}

Colour mean_colour(std::span<const float> pixels) {
  constexpr size_t kLanes = kGroupValues / 3;
  Vector first = all(0);
  Vector second = all(0);
  Vector third = all(0);
  size_t i = 0;
  for (; i + kGroupValues <= pixels.size(); i += kGroupValues) {
    first = hn::Add(first, hn::LoadU(kFloats, &pixels[i]));
    second = hn::Add(second, hn::LoadU(kFloats, &pixels[i + kLanes]));
    third = hn::Add(third, hn::LoadU(kFloats, &pixels[i + 2 * kLanes]));
  }
  std::array<float, kGroupValues> sums{};
  hn::StoreU(first, kFloats, sums.data());
  hn::StoreU(second, kFloats, &sums[kLanes]);
  hn::StoreU(third, kFloats, &sums[2 * kLanes]);
  Colour mean{};
  for (size_t j = 0; j < kGroupValues; ++j) {
    mean[j % 3] += (sums[j] + (i + j < pixels.size() ? pixels[i + j] : 0)) * 3 / pixels.size();
  }
  return mean;
}

void map_colours(const ColourMap map, std::span<float> pixels) {
  change_pixels(pixels, [&](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    const auto channel = [&, r = red, g = green, b = blue](int c) HWY_ATTR {
      const Colour& row = map.matrix[c];
      return hn::MulAdd(all(row[0]), r,
                        hn::MulAdd(all(row[1]), g, hn::MulAdd(all(row[2]), b, all(map.offset[c]))));
    };
    red = channel(0);
    green = channel(1);
    blue = channel(2);
  });
}

// In sixths of a turn, from -1 to 5. That of a grey is arbitrary, but finite.
HWY_INLINE Vector hue_of(Vector red, Vector green, Vector blue, Vector value, Vector range) {
  const auto is_red = hn::Eq(red, value);
  const auto is_green = hn::Eq(green, value);
  const Vector lean = hn::IfThenElse(is_red, hn::Sub(green, blue),
                                     hn::IfThenElse(is_green, hn::Sub(blue, red), hn::Sub(red, green)));
  const Vector primary = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, all(2), all(4)));
  return hn::Add(primary, hn::Div(lean, hn::Max(range, all(1e-20F))));
}

void adjust_hsv(float saturation, float turns, std::span<float> pixels) {
  change_pixels(pixels, [&](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    const Vector value = hn::Max(red, hn::Max(green, blue));
    const Vector range = hn::Sub(value, hn::Min(red, hn::Min(green, blue)));
    // The saturation is range / value, and 0 where a change of brightness has left no positive value.
    const Vector chroma = hn::Max(hn::Min(hn::Mul(range, all(saturation)), value), all(0));
    Vector hue = hn::Add(hue_of(red, green, blue, value, range), all(6 * turns));
    hue = hn::NegMulAdd(all(6), hn::Floor(hn::Mul(hue, all(1.0F / 6))), hue);
    // A channel is full within one sixth of its own hue, and has lost all of the chroma from two sixths on.
    const auto channel = [&](float own_hue) HWY_ATTR {
      const Vector apart = hn::AbsDiff(hue, all(own_hue));
      const Vector distance = hn::Min(apart, hn::Sub(all(6), apart));
      return hn::NegMulAdd(chroma, hn::Clamp(hn::Sub(distance, all(1)), all(0), all(1)), value);
    };
    red = channel(0);
    green = channel(2);
    blue = channel(4);
  });
}

void clamp_and_normalize(const Normalization normalization, std::span<float> pixels) {
  change_pixels(pixels, [&](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    const auto finish = [&](Vector values, int c) HWY_ATTR {
      return hn::MulAdd(hn::Clamp(values, all(0), all(255)), all(normalization.scale),
                        all(normalization.offsets[c]));
    };
    red = finish(red, 0);
    green = finish(green, 1);
    blue = finish(blue, 2);
  });
}

}  // namespace
}  // namespace cnnbench::input::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::input::simd {

HWY_EXPORT(mean_colour);
HWY_EXPORT(map_colours);
HWY_EXPORT(adjust_hsv);
HWY_EXPORT(clamp_and_normalize);

Colour mean_colour(std::span<const float> pixels) { return HWY_DYNAMIC_DISPATCH(mean_colour)(pixels); }

void map_colours(const ColourMap& map, std::span<float> pixels) {
  HWY_DYNAMIC_DISPATCH(map_colours)(map, pixels);
}

void adjust_hsv(float saturation, float turns, std::span<float> pixels) {
  HWY_DYNAMIC_DISPATCH(adjust_hsv)(saturation, turns, pixels);
}

void clamp_and_normalize(const Normalization& normalization, std::span<float> pixels) {
  HWY_DYNAMIC_DISPATCH(clamp_and_normalize)(normalization, pixels);
}

}  // namespace cnnbench::input::simd
#endif
