#include "input/preprocess.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "formats/cifar.h"
#include "formats/example.h"
#include "formats/input_file.h"
#include "input/image.h"
#include "input/image_ops.h"

namespace cnnbench::input {
namespace {

constexpr std::string_view kTfdsImageFeature = "image";
constexpr std::string_view kTfdsLabelFeature = "label";

template <typename Value>
Value only_value(std::string_view feature, const std::vector<Value>& values) {
  if (values.empty()) {
    throw formats::FormatError(formatted("feature '{}' is missing", feature));
  }
  if (values.size() > 1) {
    throw formats::FormatError(
        formatted("feature '{}' has {} values instead of one", feature, values.size()));
  }
  return values.front();
}

std::vector<float> parse_edges(const formats::Example& example, std::string_view feature) {
  std::vector<float> edges = example.floats(feature);
  for (float& edge : edges) {
    if (std::isnan(edge)) {
      throw formats::FormatError(formatted("feature '{}' holds a NaN", feature));
    }
    edge = std::clamp(edge, 0.0F, 1.0F);
  }
  return edges;
}

std::vector<Box> parse_boxes(const formats::Example& example) {
  const std::vector<float> left = parse_edges(example, "image/object/bbox/xmin");
  const std::vector<float> top = parse_edges(example, "image/object/bbox/ymin");
  const std::vector<float> right = parse_edges(example, "image/object/bbox/xmax");
  const std::vector<float> bottom = parse_edges(example, "image/object/bbox/ymax");
  if (top.size() != left.size() || right.size() != left.size() || bottom.size() != left.size()) {
    throw formats::FormatError(
        formatted("the lists in 'image/object/bbox' differ in length: {} xmin, {} ymin, {} xmax and {} ymax",
                  left.size(), top.size(), right.size(), bottom.size()));
  }
  std::vector<Box> boxes(left.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    boxes[i] = {.left = left[i], .top = top[i], .right = right[i], .bottom = bottom[i]};
  }
  return boxes;
}

int32_t checked_label(int64_t label, int64_t classes) {
  if (label < 0 || label >= classes) {
    throw formats::FormatError(formatted("its label is {}, but the classes are 0 to {}", label, classes - 1));
  }
  return static_cast<int32_t>(label);
}

LabelledImage parse_tfds_example(const formats::Example& example, int64_t classes) {
  const int64_t label = only_value(kTfdsLabelFeature, example.integers(kTfdsLabelFeature));
  if (label < 0 || label >= classes - 1) {
    throw formats::FormatError(
        formatted("its label is {}, but in TensorFlow Datasets' numbering the classes are 0 to {}", label,
                  classes - 2));
  }
  return {.encoded = only_value(kTfdsImageFeature, example.strings(kTfdsImageFeature)),
          .label = static_cast<int32_t>(label + 1)};
}

LabelledImage parse_record(const formats::Record& record, const DataFiles& data, int64_t classes) {
  if (data.layout != Layout::kShards) {
    return {.encoded = record.bytes,
            .label = checked_label(record.label, classes),
            .cifar_planes = data.layout == Layout::kCifarBatches};
  }
  if (data.new_labels.empty()) {
    return parse_labelled_image(record.bytes, classes);
  }
  LabelledImage image = parse_labelled_image(record.bytes, std::ssize(data.new_labels));
  image.label = checked_label(data.new_labels[image.label], classes);
  return image;
}

Image interleave_planes(std::string_view planes) {
  constexpr int64_t kPixels = formats::kCifarSide * formats::kCifarSide;
  Image image{.size = {.width = formats::kCifarSide, .height = formats::kCifarSide},
              .row_bytes = 3 * formats::kCifarSide,
              .storage = std::make_unique_for_overwrite<uint8_t[]>(formats::kCifarImageBytes)};
  uint8_t* next = image.storage.get();
  for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
    for (int64_t channel = 0; channel < 3; ++channel) {
      *next++ = planes[channel * kPixels + pixel];
    }
  }
  return image;
}

std::string_view remedy_for(Layout layout) {
  if (layout == Layout::kShards) {
    // Its checksums were right, so the record was written this way, and another copy would not help.
    return "Write the shard again with this example corrected, or move it out of the folder.";
  }
  return layout == Layout::kCifarBatches ? "Download or convert this file again."
                                         : "Replace or convert the file, or move it out of the folder.";
}

}  // namespace

Image LabelledImage::decode(const ChooseRegion& choose_region) const {
  return cifar_planes ? interleave_planes(encoded) : decode_image(encoded, choose_region);
}

LabelledImage parse_labelled_image(std::string_view record, int64_t classes) {
  const formats::Example example(record);
  const std::vector<std::string_view> images = example.strings(kImageFeature);
  if (images.empty() && !example.strings(kTfdsImageFeature).empty()) {
    return parse_tfds_example(example, classes);
  }
  return {.encoded = only_value(kImageFeature, images),
          .label = checked_label(only_value(kLabelFeature, example.integers(kLabelFeature)), classes),
          .boxes = parse_boxes(example)};
}

bool has_class_label(std::string_view record) {
  const formats::Example example(record);
  if (!example.integers(kLabelFeature).empty()) {
    return true;
  }
  const std::vector<int64_t> labels = example.integers(kTfdsLabelFeature);
  return !labels.empty() && labels.front() >= 0;
}

void use_record(formats::Record& record, const DataFiles& data, int64_t classes,
                const std::function<void(const LabelledImage&)>& use) {
  try {
    formats::read_if_deferred(record);
    use(parse_record(record, data, classes));
  } catch (const formats::FormatError& fault) {
    throw record.place.error(fault.what(), remedy_for(data.layout));
  } catch (const std::bad_alloc&) {
    throw record.place.error(
        "there is not enough memory to decode its image",
        "Lower --datasets_num_private_threads or --batch_size, or store a smaller image.");
  }
}

namespace {

constexpr Normalization kToUnitRange = {.scale = 1 / 127.5F, .offsets = {-1, -1, -1}};
constexpr Normalization kLessChannelMeans = {.offsets = {-123.68F, -116.78F, -103.94F}};
constexpr float kEvaluationMargin = 1.145F;  // makes a side of 224 one of 256
constexpr int64_t kOfficialShortSide = 256;
constexpr int64_t kCifarPadding = 4;

Recipe effective_recipe(const Recipe& recipe, bool cifar) {
  if (cifar) {  // at the usual size, averaging changes no pixel
    return {.resize = ResizeMethod::kArea, .distortions = recipe.distortions};
  }
  return recipe.preprocessor == Preprocessor::kOfficialModels ? Recipe{.preprocessor = recipe.preprocessor}
                                                              : recipe;
}

Normalization normalization_of(const Recipe& recipe) {
  return recipe.preprocessor == Preprocessor::kDefault ? kToUnitRange : kLessChannelMeans;
}

ResizeMethod method_at(ResizeMethod method, int64_t position) {
  using enum ResizeMethod;
  constexpr ResizeMethod kInTurn[] = {kNearest, kBilinear, kBicubic, kArea};
  return method == kRoundRobin ? kInTurn[position % std::ssize(kInTurn)] : method;
}

// Pads with black, cuts a random square of the old size, and mirrors it half of the time.
void shift_and_mirror(int64_t side, Random& random, std::span<float> pixels) {
  const int64_t down = random.below(2 * kCifarPadding + 1) - kCifarPadding;
  const int64_t across = random.below(2 * kCifarPadding + 1) - kCifarPadding;
  const bool mirror = random.below(2) == 1;
  const std::vector<float> source(pixels.begin(), pixels.end());
  std::ranges::fill(pixels, kToUnitRange.offsets[0]);
  for (int64_t y = std::max<int64_t>(0, -down); y < std::min(side, side - down); ++y) {
    for (int64_t x = std::max<int64_t>(0, -across); x < std::min(side, side - across); ++x) {
      std::copy_n(&source[3 * ((y + down) * side + x + across)], 3,
                  &pixels[3 * (y * side + (mirror ? side - 1 - x : x))]);
    }
  }
}

}  // namespace

Preprocessing::Preprocessing(const Dataset& dataset, const Recipe& recipe, Split split, int64_t side)
    : cifar_(dataset.name == "cifar10"),
      recipe_(effective_recipe(recipe, cifar_)),
      training_(split == Split::kTraining),
      side_(side) {
  if (!training_ && recipe_.preprocessor == Preprocessor::kOfficialModels && side > kOfficialShortSide) {
    throw UsageError(formatted(
        "--input_preprocessor=official_models_imagenet evaluates on images of {} pixels, too few for this "
        "model's {}. Use --input_preprocessor=default.",
        kOfficialShortSide, side));
  }
}

Image Preprocessing::decode(const LabelledImage& example, Random& random) const {
  if (!training_ || cifar_) {
    return example.decode();
  }
  const std::span<const Box> boxes =
      recipe_.preprocessor == Preprocessor::kMlPerf ? std::span<const Box>() : example.boxes;
  return example.decode([&](ImageSize size) { return sample_crop(size, boxes, random); });
}

void Preprocessing::resize(const Image& image, int64_t position, Random& random,
                           std::span<float> output) const {
  ResizeOptions options{.side = side_, .method = method_at(recipe_.resize, position)};
  if (cifar_ || !distorts()) {  // the colour distortions come first
    options.normalization = normalization_of(recipe_);
  }
  if (!cifar_ && training_) {
    options.mirror = random.below(2) == 1;
  } else if (!cifar_) {
    options.before_cut = size_before_cut(image.size);
  }
  cnnbench::input::resize(image, options, output);
}

void Preprocessing::distort(int64_t position, Random& random, std::span<float> output) const {
  if (distorts() && cifar_) {
    shift_and_mirror(side_, random, output);
  } else if (distorts()) {
    distort_colours(sample_distortion(recipe_.colour_space, position, random), normalization_of(recipe_),
                    output);
  }
}

// The products are rounded to single precision in TensorFlow's order, which decides where they are truncated.
ImageSize Preprocessing::size_before_cut(ImageSize image) const {
  const bool official = recipe_.preprocessor == Preprocessor::kOfficialModels;
  const float ratio = static_cast<float>(official ? kOfficialShortSide : side_) /
                      static_cast<float>(std::min(image.width, image.height));
  const auto scaled = [&](int64_t size) {
    const float fitted = static_cast<float>(size) * ratio;
    return std::max(side_, static_cast<int64_t>(official ? fitted : fitted * kEvaluationMargin));
  };
  return {.width = scaled(image.width), .height = scaled(image.height)};
}

}  // namespace cnnbench::input
