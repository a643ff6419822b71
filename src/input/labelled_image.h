#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "input/crop.h"

namespace cnnbench {

struct LabelledImage {
  std::string_view encoded;  // borrowed from the record
  int32_t label = 0;
  std::vector<Box> boxes;  // clipped to the image
};

// From a tf.train.Example with ImageNet's features. Throws a FormatError unless it has one image and one
// label in [0, classes).
LabelledImage parse_labelled_image(std::string_view record, int64_t classes);

}  // namespace cnnbench
