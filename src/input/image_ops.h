#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "base/random.h"
#include "input/dataset.h"
#include "input/image.h"

namespace cnnbench::input {

// Where an object lies, in fractions of the image's width and height. All four are in [0, 1].
struct Box {
  float left = 0;
  float top = 0;
  float right = 1;
  float bottom = 1;
};

// The training crop of Szegedy et al. 2015, distributed as TensorFlow's sample_distorted_bounding_box draws
// it: 5% to 100% of the area, nearly square, and covering a tenth of some box. Without boxes, the image
// itself is the box. If 100 attempts find no such crop, the result is the whole image.
Region sample_crop(ImageSize image, std::span<const Box> boxes, Random& random);

// Each value becomes value * scale + the offset of its channel.
struct Normalization {
  float scale = 1;
  std::array<float, 3> offsets{};
};

struct ResizeOptions {
  int64_t side = 0;                               // the height
  int64_t width = 0;                              // 0: as the height
  ResizeMethod method = ResizeMethod::kBilinear;  // not kRoundRobin
  // The image is resized to this, which is no smaller than the output, and its centre is cut out.
  std::optional<ImageSize> before_cut;
  bool mirror = false;  // left to right, before resizing; the order matters, as the sampling is not centred
  Normalization normalization;
};

// Fills `output`, of [height, width, 3], in one pass. Samples as TensorFlow 1 does: output pixel i lies at
// i * input size / output size, with no half-pixel shift and no antialiasing.
void resize(const Image& image, const ResizeOptions& options, std::span<float> output);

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

}  // namespace cnnbench::input
