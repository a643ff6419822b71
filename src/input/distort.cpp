#include "input/distort.h"

#include <cmath>
#include <numbers>

#include "input/simd/colour.h"

namespace cnnbench {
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

}  // namespace cnnbench
