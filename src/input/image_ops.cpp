#include "input/image_ops.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "input/simd/colour.h"
#include "input/simd/resample.h"

namespace cnnbench::input {
namespace {

constexpr int kAttempts = 100;
constexpr float kMinAspect = 0.75F;  // width / height
constexpr float kMaxAspect = 1.33F;
constexpr double kMinAreaShare = 0.05;
constexpr double kMinBoxShare = 0.1;

// It is the height that is uniform, not the area, so small crops are the more common.
std::optional<ImageSize> sample_size(ImageSize image, Random& random) {
  const double aspect = random.uniform(kMinAspect, kMaxAspect);
  const auto with_height = [&](int64_t height) {
    return ImageSize{.width = std::llround(aspect * height), .height = height};
  };
  const auto height_for_area = [&](double area) -> int64_t { return std::llround(std::sqrt(area / aspect)); };
  const double least_area = kMinAreaShare * image.area();

  const auto tallest_within_width = static_cast<int64_t>(std::ceil((image.width + 0.5) / aspect)) - 1;
  const int64_t tallest = std::min({height_for_area(image.area()), image.height, tallest_within_width});
  const int64_t shortest = std::min(height_for_area(least_area), tallest);
  ImageSize size = with_height(shortest + random.below(tallest - shortest + 1));
  if (size.area() < least_area) {
    size = with_height(size.height + 1);
  }
  if (size.area() < least_area || size.width > image.width || size.height > image.height) {
    return std::nullopt;
  }
  return size;
}

// As in TensorFlow, a crop with room to move never touches the right or the bottom edge.
int64_t sample_offset(int64_t slack, Random& random) { return slack == 0 ? 0 : random.below(slack); }

bool covers_enough(const Region& crop, const Box& box, ImageSize image) {
  const auto to_pixels = [](float fraction, int64_t side) { return static_cast<int64_t>(fraction * side); };
  const int64_t left = to_pixels(box.left, image.width);
  const int64_t right = to_pixels(box.right, image.width);
  const int64_t top = to_pixels(box.top, image.height);
  const int64_t bottom = to_pixels(box.bottom, image.height);
  const ImageSize shared = {.width = std::min(right, crop.right()) - std::max(left, crop.left),
                            .height = std::min(bottom, crop.bottom()) - std::max(top, crop.top)};
  return shared.width > 0 && shared.height > 0 &&
         shared.area() >= kMinBoxShare * (right - left) * (bottom - top);
}

}  // namespace

Region sample_crop(ImageSize image, std::span<const Box> boxes, Random& random) {
  static constexpr Box kWholeImage;
  if (boxes.empty()) {
    boxes = std::span(&kWholeImage, 1);
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (const std::optional<ImageSize> size = sample_size(image, random)) {
      const Region crop = {.left = sample_offset(image.width - size->width, random),
                           .top = sample_offset(image.height - size->height, random),
                           .size = *size};
      if (std::ranges::any_of(boxes, [&](const Box& box) { return covers_enough(crop, box, image); })) {
        return crop;
      }
    }
  }
  return {.size = image};
}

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
AxisTaps axis_taps(const ResizeOptions& options, int64_t side, int64_t input_size, int64_t output_size,
                   bool mirror) {
  const float step = static_cast<float>(input_size) / output_size;
  const int64_t first = (output_size - side) / 2;
  const auto last_source = static_cast<int32_t>(input_size - 1);
  AxisTaps axis{.per_pixel = taps_per_pixel(options.method, step)};
  axis.taps.reserve(side * axis.per_pixel);
  for (int64_t index = first; index < first + side; ++index) {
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
  const ImageSize cut = {.width = options.width > 0 ? options.width : options.side, .height = options.side};
  const ImageSize size = options.before_cut.value_or(cut);
  simd::resample(image, axis_taps(options, cut.height, image.size.height, size.height, /*mirror=*/false),
                 axis_taps(options, cut.width, image.size.width, size.width, options.mirror),
                 options.normalization, output);
}

namespace {

using Matrix = std::array<Colour, 3>;

constexpr Matrix kIdentity = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
constexpr Matrix kRgbToYiq = {
    {{0.299F, 0.587F, 0.114F}, {0.596F, -0.274F, -0.322F}, {0.211F, -0.523F, 0.312F}}};
constexpr Matrix kYiqToRgb = {
    {{1, 0.9561707F, 0.6214326F}, {1, -0.2726886F, -0.6468132F}, {1, -1.1037441F, 1.7006231F}}};

Matrix product(const Matrix& left, const Matrix& right) {
  Matrix result{};
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) {
      for (int i = 0; i < 3; ++i) {
        result[row][column] += left[row][i] * right[i][column];
      }
    }
  }
  return result;
}

// Scales and rotates the I,Q plane.
Matrix yiq_matrix(const Distortion& distortion) {
  const float angle = 2 * std::numbers::pi_v<float> * distortion.hue;
  const float along = distortion.saturation * std::cos(angle);
  const float across = distortion.saturation * std::sin(angle);
  return product(kYiqToRgb, product({{{1, 0, 0}, {0, along, -across}, {0, across, along}}}, kRgbToYiq));
}

// Brightness, contrast and then `matrix`, in one pass.
void change_linearly(float brightness, float contrast, const Matrix& matrix, std::span<float> pixels) {
  const Colour mean = contrast == 1 ? Colour{} : simd::mean_colour(pixels);
  ColourMap map;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) {
      map.matrix[row][column] = matrix[row][column] * contrast;
      map.offset[row] += matrix[row][column] * (brightness + (1 - contrast) * mean[column]);
    }
  }
  simd::map_colours(map, pixels);
}

}  // namespace

Distortion sample_distortion(ColourSpace space, int64_t position, Random& random) {
  const float most_hue = space == ColourSpace::kHsv ? 0.2F : 0.1F;
  return {.space = space,
          .brightness = random.uniform(-32, 32),
          .saturation = random.uniform(0.5F, 1.5F),
          .hue = random.uniform(-most_hue, most_hue),
          .contrast = random.uniform(0.5F, 1.5F),
          .contrast_first = position % 2 == 1};
}

void distort_colours(const Distortion& distortion, const Normalization& normalization,
                     std::span<float> pixels) {
  if (distortion.space == ColourSpace::kYiq) {
    // A matrix takes the mean along with the pixels, so it makes no difference when contrast comes.
    change_linearly(distortion.brightness, distortion.contrast, yiq_matrix(distortion), pixels);
  } else {
    change_linearly(distortion.brightness, distortion.contrast_first ? distortion.contrast : 1, kIdentity,
                    pixels);
    simd::adjust_hsv(distortion.saturation, distortion.hue, pixels);
    if (!distortion.contrast_first) {
      change_linearly(0, distortion.contrast, kIdentity, pixels);
    }
  }
  simd::clamp_and_normalize(normalization, pixels);
}

}  // namespace cnnbench::input
