#pragma once

#include <cstdint>
#include <span>

#include "base/random.h"
#include "input/labelled_image.h"
#include "input/pipeline_options.h"

namespace cnnbench {

// Turns images into a network's input. There is a function for each stage, so that each can be timed, and
// any number of threads may call them. All three take the same `random` in turn. `position` is the image's
// row in its batch, and `output` is [side, side, 3].
class Preprocessing {
 public:
  // Throws a UsageError if the recipe cannot serve the side.
  Preprocessing(const Dataset& dataset, const Recipe& recipe, Split split, int64_t side);

  // Only the crop, where there is one. Throws a FormatError.
  Image decode(const LabelledImage& example, Random& random) const;
  void resize(const Image& image, int64_t position, Random& random, std::span<float> output) const;
  void distort(int64_t position, Random& random, std::span<float> output) const;  // if the recipe does

  bool distorts() const { return training_ && recipe_.distortions; }

 private:
  ImageSize size_before_cut(ImageSize image) const;

  bool cifar_;
  Recipe recipe_;  // with what the data set or the preprocessor ignores at its default
  bool training_;
  int64_t side_;
};

}  // namespace cnnbench
