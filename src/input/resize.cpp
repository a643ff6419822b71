#include "input/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "input/simd/resample.h"

namespace cnnbench {
namespace {

// Keys' kernel with a = -0.75, at a distance of 0 to 2.
float cubic_weight(float x) {
  constexpr float kA = -0.75F;
  return x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA;
}

int64_t taps_per_pixel(ResizeMethod method, float step) {
  switch (method) {
    case ResizeMethod::kNearest:
      return 1;
    case ResizeMethod::kBicubic:
      return 4;
    case ResizeMethod::kArea:
      return static_cast<int64_t>(std::ceil(step)) + 1;
    default:
      return 2;
  }
}

// Tap `tap` of output pixel `index`; it may lie outside the input. Positions are in single precision, like
// TensorFlow's, so that the same pixels are chosen.
Tap tap_at(ResizeMethod method, float step, int64_t index, int32_t tap) {
  const float position = index * step;
  const auto whole = static_cast<int32_t>(position);
  const float fraction = position - whole;
  switch (method) {
    case ResizeMethod::kNearest:
      return {.source = whole, .weight = 1};
    case ResizeMethod::kBicubic: {
      constexpr float kTableSteps = 1024;  // TensorFlow looks its weights up
      const float rounded = std::nearbyint(fraction * kTableSteps) / kTableSteps;
      return {.source = whole + tap - 1, .weight = cubic_weight(std::abs(tap - 1 - rounded))};
    }
    case ResizeMethod::kArea: {
      const float covered = std::min(fraction + step, tap + 1.0F) - std::max<float>(fraction, tap);
      return {.source = whole + tap, .weight = std::max(covered, 0.0F) / step};
    }
    default:
      return {.source = whole + tap, .weight = tap == 0 ? 1 - fraction : fraction};
  }
}

// For the central `side` pixels of an axis that is resized from `input_size` to `output_size`.
AxisTaps axis_taps(const ResizeOptions& options, int64_t input_size, int64_t output_size, bool mirror) {
  const float step = static_cast<float>(input_size) / output_size;
  const int64_t first = (output_size - options.side) / 2;
  const auto last_source = static_cast<int32_t>(input_size - 1);
  AxisTaps axis{.per_pixel = taps_per_pixel(options.method, step)};
  axis.taps.reserve(options.side * axis.per_pixel);
  for (int64_t index = first; index < first + options.side; ++index) {
    for (int32_t i = 0; i < axis.per_pixel; ++i) {
      const Tap tap = tap_at(options.method, step, index, i);
      const int32_t source = std::clamp(tap.source, 0, last_source);
      axis.taps.push_back({.source = mirror ? last_source - source : source, .weight = tap.weight});
    }
  }
  return axis;
}

}  // namespace

void resize(const Image& image, const ResizeOptions& options, std::span<float> output) {
  const ImageSize size =
      options.before_cut.value_or(ImageSize{.width = options.side, .height = options.side});
  simd::resample(image, axis_taps(options, image.size.height, size.height, /*mirror=*/false),
                 axis_taps(options, image.size.width, size.width, options.mirror), options.normalization,
                 output);
}

}  // namespace cnnbench
