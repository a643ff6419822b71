#pragma once

#include <span>

#include "base/random.h"
#include "input/pipeline_options.h"
#include "input/resize.h"

namespace cnnbench {

struct Distortion {
  ColourSpace space = ColourSpace::kYiq;
  float brightness = 0;  // added, in levels of 255
  float saturation = 1;  // a factor
  float hue = 0;         // in turns
  float contrast = 1;    // a factor, about each channel's mean
  bool contrast_first = false;
};

// With the ranges of tf_cnn_benchmarks. `position` is the image's row in its batch.
Distortion sample_distortion(ColourSpace space, int64_t position, Random& random);

// Changes interleaved RGB values of 0 to 255 in place: brightness, then saturation and hue, with contrast
// before or after those two. Clamps once, at the end, and normalizes.
void distort_colours(const Distortion& distortion, const Normalization& normalization,
                     std::span<float> pixels);

}  // namespace cnnbench
