#pragma once

#include <span>

#include "base/random.h"
#include "input/image.h"

namespace cnnbench {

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

}  // namespace cnnbench
