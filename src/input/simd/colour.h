#pragma once

#include <array>
#include <span>

#include "input/image_ops.h"

// All of these work in place on interleaved red, green and blue values.

namespace cnnbench::input {

using Colour = std::array<float, 3>;

// Each pixel becomes matrix * pixel + offset.
struct ColourMap {
  std::array<Colour, 3> matrix{};
  Colour offset{};
};

namespace simd {

Colour mean_colour(std::span<const float> pixels);

void map_colours(const ColourMap& map, std::span<float> pixels);

// Multiplies HSV's saturation, up to 1, and turns the hue by `turns`, which lies in (-1, 1).
void adjust_hsv(float saturation, float turns, std::span<float> pixels);

// Clamps to [0, 255] first.
void clamp_and_normalize(const Normalization& normalization, std::span<float> pixels);

}  // namespace simd
}  // namespace cnnbench::input
