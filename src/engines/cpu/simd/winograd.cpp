#include "engines/cpu/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/vectors-inl.h"
#include "engines/cpu/simd/winograd_axes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {
namespace {

enum class Image : uint8_t { kNeither, kRead, kWritten };

// Calls body(index) for [0, Count). Unrolled, a square stays in registers, as far as there are any.
template <int Count, bool Unrolled, typename Body>
HWY_INLINE void for_each_line(const Body& body) {
  if constexpr (Unrolled) {
    HWY_UNROLL(6)
    for (int index = 0; index < Count; ++index) {
      body(index);
    }
  } else {
    HWY_UNROLL(1)
    for (int index = 0; index < Count; ++index) {
      body(index);
    }
  }
}

template <WinogradForm Form, typename Lanes>
HWY_INLINE void store_in_plane(Vector value, float* cell, int64_t channel, Lanes lanes) {
  constexpr hn::RebindToUnsigned<Floats> kWords;
  if constexpr (Form == WinogradForm::kFloats) {
    lanes.store(value, cell + channel);
  } else if constexpr (Form == WinogradForm::kBf16) {
    lanes.store(value, reinterpret_cast<Bf16*>(cell) + channel);
  } else if constexpr (Form == WinogradForm::kFirstOfPair) {
    const auto bits = hn::BitCast(hn::Rebind<uint16_t, Floats>(), hn::DemoteTo(kBf16s, value));
    lanes.store(hn::BitCast(kFloats, hn::PromoteTo(kWords, bits)), cell + channel);
  } else {
    lanes.store(hn::Or(lanes.load(cell + channel), rounded_to_bf16(value)), cell + channel);
  }
}

// Down the columns and then along the rows, for one vector of channels.
template <typename Axis, Image Role, WinogradForm Form, typename Lanes>
HWY_INLINE void transform_vector(const WinogradCells& cells, int64_t channel, Lanes lanes) {
  using Pixel = std::conditional_t<Form == WinogradForm::kFloats, float, Bf16>;
  const auto* from = static_cast<const std::conditional_t<Role == Image::kRead, Pixel, float>*>(cells.from);
  constexpr bool kUnrolled = Axis::kFrom <= 6 && Axis::kTo <= 6 && std::is_same_v<Lanes, AllLanes>;
  Vector half[Axis::kFrom][Axis::kTo];
  for_each_line<Axis::kFrom, kUnrolled>([&](int j) HWY_ATTR {
    Vector column[Axis::kFrom];
    HWY_UNROLL(9)
    for (int i = 0; i < Axis::kFrom; ++i) {
      const int64_t offset = cells.from_offsets[i * Axis::kFrom + j];
      column[i] =
          Role == Image::kRead && offset < 0 ? hn::Zero(kFloats) : lanes.load(from + offset + channel);
    }
    Axis::apply(column, half[j]);
  });
  for_each_line<Axis::kTo, kUnrolled>([&](int i) HWY_ATTR {
    Vector row[Axis::kFrom];
    Vector result[Axis::kTo];
    HWY_UNROLL(9)
    for (int j = 0; j < Axis::kFrom; ++j) {
      row[j] = half[j][i];
    }
    Axis::apply(row, result);
    HWY_UNROLL(9)
    for (int j = 0; j < Axis::kTo; ++j) {
      const int64_t offset = cells.to_offsets[i * Axis::kTo + j];
      if constexpr (Role != Image::kWritten) {
        store_in_plane<Form>(result[j], static_cast<float*>(cells.to) + offset, channel, lanes);
      } else if (offset >= 0) {
        lanes.store(with_epilogue<Pixel>(result[j], cells.epilogue, offset + channel, channel, lanes),
                    static_cast<Pixel*>(cells.to) + offset + channel);
      }
    }
  });
}

template <typename Axis, Image Role, WinogradForm Form>
HWY_NOINLINE HWY_FLATTEN void transform_channels(const WinogradCells& given) {
  const WinogradCells cells = given;  // a vector store may alias anything behind a reference
  for_each_vector(cells.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    transform_vector<Axis, Role, Form>(cells, channel, lanes);
  });
}

// Each form takes long to compile, so a transform has only kFloats and, with `Listed`, those that are listed.
template <typename Axis, Image Role, bool Listed = false, WinogradForm Form = WinogradForm::kFloats,
          WinogradForm... Others>
void transform_in_form(const WinogradCells& cells) {
  if constexpr (Listed && kMultipliesPairs && Form != WinogradForm::kFloats) {
    if (cells.form == Form) {
      transform_channels<Axis, Role, Form>(cells);
    } else {
      transform_in_form<Axis, Role, Listed, Others...>(cells);
    }
  } else {
    HWY_ASSERT(cells.form == WinogradForm::kFloats);
    transform_channels<Axis, Role, WinogradForm::kFloats>(cells);
  }
}

template <typename Axes>
void transform_by(WinogradTransform transform, const WinogradCells& cells) {
  using enum WinogradForm;
  constexpr bool kConvolvesBf16 = std::is_same_v<Axes, Dense<FourPoints, 3>>;
  switch (transform) {
    case WinogradTransform::kInput:
      return cells.form == kBf16
                 ? transform_in_form<typename Axes::Input, Image::kRead, kConvolvesBf16, kBf16>(cells)
                 : transform_in_form<typename Axes::Input, Image::kRead, true, kFirstOfPair, kSecondOfPair>(
                       cells);
    case WinogradTransform::kKernel:
      return transform_in_form<typename Axes::Kernel, Image::kNeither, kConvolvesBf16, kFirstOfPair,
                               kSecondOfPair>(cells);
    case WinogradTransform::kOutput:
      return transform_in_form<typename Axes::Output, Image::kWritten, kConvolvesBf16, kBf16>(cells);
    case WinogradTransform::kOutputGradient:
      return transform_in_form<typename Axes::OutputGradient, Image::kRead, true, kFirstOfPair,
                               kSecondOfPair>(cells);
    case WinogradTransform::kWeightGradient:
      return transform_in_form<typename Axes::WeightGradient, Image::kNeither>(cells);
  }
}

void winograd_transform(WinogradScheme scheme, WinogradTransform transform, const WinogradCells& cells) {
  switch (scheme) {
    case WinogradScheme::kFourOfThree:
      return transform_by<Dense<SixPoints, 3>>(transform, cells);
    case WinogradScheme::kTwoOfThree:
      return transform_by<Dense<FourPoints, 3>>(transform, cells);
    case WinogradScheme::kTwoOfFive:
      return transform_by<Dense<SixPoints, 5>>(transform, cells);
    case WinogradScheme::kStrided:
      return transform_by<StrideOfTwo>(transform, cells);
    case WinogradScheme::kStridedBack:
      return transform == WinogradTransform::kOutput
                 ? transform_in_form<StrideOfTwo::OutputsApart, Image::kWritten>(cells)
                 : transform_by<StrideOfTwo>(transform, cells);
  }
}

}  // namespace
}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnbench::engines::simd {

HWY_EXPORT(winograd_transform);

void winograd_transform(WinogradScheme scheme, WinogradTransform transform, const WinogradCells& cells) {
  HWY_DYNAMIC_DISPATCH(winograd_transform)(scheme, transform, cells);
}

}  // namespace cnnbench::engines::simd
#endif
