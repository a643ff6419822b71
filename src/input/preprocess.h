#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "formats/record.h"
#include "input/batch.h"
#include "input/data_files.h"
#include "input/dataset.h"
#include "input/image.h"
#include "input/image_ops.h"

namespace cnnbench::input {

inline constexpr std::string_view kImageFeature = "image/encoded";
inline constexpr std::string_view kLabelFeature = "image/class/label";
inline constexpr std::string_view kClassNameFeature = "image/class/text";

// In a mask, the mark of a pixel without a class.
inline constexpr uint8_t kUnlabelledPixel = 255;

struct LabelledImage {
  std::string_view encoded;  // borrowed from the record
  int32_t label = 0;
  std::vector<Box> boxes;     // clipped to the image
  bool cifar_planes = false;  // `encoded` holds CIFAR-10's bare pixels, not an image file
  std::optional<Mask> mask;   // in place of `label`

  // Throws a FormatError, also if the mask has another size. CIFAR-10's pixels always come whole.
  Image decode(const ChooseRegion& choose_region = whole_image, Dct dct = Dct::kFast) const;
};

// From a tf.train.Example with the features of tf_cnn_benchmarks, or with those of TensorFlow Datasets, whose
// labels count from 0 and so gain 1. Throws a FormatError unless it has one image and one label in [0,
// classes).
LabelledImage parse_labelled_image(std::string_view record, int64_t classes);

// Whether a tf.train.Example has a label: TensorFlow Datasets' test splits have -1. Throws a FormatError if
// it is malformed.
bool has_class_label(std::string_view record);

// Calls `use` with the contents of a record of any layout, reading a deferred one first. A FormatError, from
// here or from `use`, becomes a RunError that names the record and the remedy.
void use_record(formats::Record& record, const DataFiles& data, const Labelling& labelling,
                const std::function<void(const LabelledImage&)>& use);

// Turns images into a network's input. There is a function for each stage, so that each can be timed, and
// any number of threads may call them. All three take the same `random` in turn. `position` is the image's
// row in its batch, and `output` is one image of that batch.
class Preprocessing {
 public:
  // Throws a UsageError if the recipe cannot serve the shape.
  Preprocessing(const Dataset& dataset, const Recipe& recipe, Split split, const BatchShape& shape);

  // Only the crop, where there is one. Throws a FormatError.
  Image decode(const LabelledImage& example, Random& random) const;
  void resize(const Image& image, int64_t position, Random& random, std::span<float> output) const;
  void distort(int64_t position, Random& random, std::span<float> output) const;  // if the recipe does
  // The example's label, or its mask's. `random` is as it was before decode(), so that a mask is cropped and
  // mirrored as its image is.
  void label(const LabelledImage& example, Random random, std::span<int32_t> labels) const;

  bool distorts() const { return training_ && recipe_.distortions; }

 private:
  bool is_torchvision() const { return recipe_.preprocessor == Preprocessor::kTorchvision; }
  bool augments() const { return training_ && !cifar_; }  // by cropping and mirroring
  void resize_as_torchvision(const Image& image, ResizeMethod method, bool mirror,
                             std::span<float> output) const;
  ImageSize size_before_cut(ImageSize image) const;

  bool cifar_;
  Recipe recipe_;  // with what the data set or the preprocessor ignores at its default
  bool training_;
  BatchShape shape_;
  std::vector<std::array<float, 256>> levels_;  // for each channel, what each pixel value becomes
};

}  // namespace cnnbench::input
