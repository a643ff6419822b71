#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "input/dataset.h"
#include "input/image.h"

// What torchvision's and timm's transforms do to an image of Pillow's, to the last bit.

namespace cnnbench::input {

// RandomResizedCrop's: 8% to all of the area, at an aspect ratio of 3/4 to 4/3.
Region sample_resized_crop(ImageSize image, Random& random);

// The image is resized to `resized`, and `cut` is kept.
struct Framing {
  ImageSize resized;
  Region cut;
};

// Keeps the aspect ratio, covers output / crop_fraction, and cuts out the centre.
Framing frame_centre(ImageSize image, ImageSize output, double crop_fraction);

// Returns the cut, as [height, width, 3]. The filter widens with the reduction, and so antialiases. `method`
// is not kRoundRobin, and kArea is the box filter.
std::vector<uint8_t> resize_antialiased(const Image& image, const Framing& framing, ResizeMethod method);

// For each pixel along an axis of `output` pixels, the input pixel under its centre.
std::vector<int64_t> nearest_sources(int64_t input, int64_t output);

// Gives each pixel's three channels its luma, by ITU-R 601.
void make_grey(Image& image);

}  // namespace cnnbench::input
