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
#include "input/torchvision_ops.h"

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

Mask read_mask(const std::filesystem::path& file, const Labelling& labelling) {
  formats::Record record{.place = {.file = file.string()}, .deferred = true};
  formats::read_if_deferred(record);
  Mask mask;
  try {
    mask = decode_mask(record.bytes);
  } catch (const formats::FormatError& fault) {
    throw record.place.error(fault.what(), "Save the mask as a palette or 8-bit grey PNG of class numbers.");
  }
  if (labelling.classes == 1) {  // masks of one kind of object are mostly black and white
    std::ranges::replace(mask.classes, kUnlabelledPixel, uint8_t{1});
  }
  uint8_t highest = 0;
  for (const uint8_t value : mask.classes) {
    highest = std::max<uint8_t>(highest, value == kUnlabelledPixel ? 0 : value);
  }
  if (highest >= labelling.labels()) {
    throw record.place.error(formatted("the mask holds {}, but the model's classes are 0 to {}", int{highest},
                                       labelling.labels() - 1),
                             "Store each pixel's class number, or 255 to ignore the pixel.");
  }
  return mask;
}

LabelledImage parse_for_model(const formats::Record& record, const DataFiles& data,
                              const Labelling& labelling) {
  if (data.layout == Layout::kMaskedImages) {
    return {.encoded = record.bytes, .mask = read_mask(data.folder / data.masks.at(record.label), labelling)};
  }
  const int own_first = data.is_cifar10 ? 0 : 1;
  const int shift = labelling.first_label.value_or(own_first) - own_first;
  LabelledImage image = parse_record(record, data, labelling.labels() - shift);
  image.label += shift;
  if (image.label < 0) {
    throw record.place.error("its label is 0, but shards are taken to count from 1, and the model from 0",
                             "Give --first_label=1 to use the shards' labels as they are.");
  }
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

Image LabelledImage::decode(const ChooseRegion& choose_region, Dct dct) const {
  const auto checked = [&](ImageSize size) {
    if (mask && mask->size != size) {
      throw formats::FormatError(formatted("the image has {}x{} pixels, but its mask has {}x{}", size.width,
                                           size.height, mask->size.width, mask->size.height));
    }
    return choose_region(size);
  };
  return cifar_planes ? interleave_planes(encoded) : decode_image(encoded, checked, dct);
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

void use_record(formats::Record& record, const DataFiles& data, const Labelling& labelling,
                const std::function<void(const LabelledImage&)>& use) {
  try {
    formats::read_if_deferred(record);
    use(parse_for_model(record, data, labelling));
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
  if (recipe.preprocessor == Preprocessor::kTorchvision) {
    Recipe own = recipe;
    own.distortions = cifar && recipe.distortions;
    return own;
  }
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

// Pads with black, cuts a random part of the old size, and mirrors it half of the time.
void shift_and_mirror(ImageSize size, std::span<const float> black, Random& random, std::span<float> pixels) {
  const int64_t down = random.below(2 * kCifarPadding + 1) - kCifarPadding;
  const int64_t across = random.below(2 * kCifarPadding + 1) - kCifarPadding;
  const bool mirror = random.below(2) == 1;
  const int64_t channels = std::ssize(black);
  const std::vector<float> source(pixels.begin(), pixels.end());
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const bool inside =
          y + down >= 0 && y + down < size.height && x + across >= 0 && x + across < size.width;
      std::copy_n(inside ? &source[channels * ((y + down) * size.width + x + across)] : black.data(),
                  channels, &pixels[channels * (y * size.width + (mirror ? size.width - 1 - x : x))]);
    }
  }
}

// Lets `change`, which takes RGB, work on grey pixels too.
void change_as_rgb(int64_t channels, std::span<float> pixels,
                   const std::function<void(std::span<float>)>& change) {
  if (channels == 3) {
    change(pixels);
    return;
  }
  std::vector<float> rgb(3 * pixels.size());
  for (size_t index = 0; index < rgb.size(); ++index) {
    rgb[index] = pixels[index / 3];
  }
  change(rgb);
  for (size_t index = 0; index < pixels.size(); ++index) {
    pixels[index] = rgb[3 * index];
  }
}

}  // namespace

Preprocessing::Preprocessing(const Dataset& dataset, const Recipe& recipe, Split split,
                             const BatchShape& shape)
    : cifar_(dataset.name == "cifar10" && !shape.has_masks()),
      recipe_(effective_recipe(recipe, cifar_)),
      training_(split == Split::kTraining),
      shape_(shape) {
  const int64_t side = std::max(shape.image_size().width, shape.image_size().height);
  if (!training_ && recipe_.preprocessor == Preprocessor::kOfficialModels && side > kOfficialShortSide) {
    throw UsageError(formatted(
        "--input_preprocessor=official_models_imagenet evaluates on images of {} pixels, too few for this "
        "model's {}. Use --input_preprocessor=default.",
        kOfficialShortSide, side));
  }
  if (shape.channels != 1 && shape.channels != 3) {
    throw UsageError(
        formatted("the model takes {} channels, but --data_dir supplies only grey or RGB images. Leave "
                  "it out for synthetic input, or give --load_batch.",
                  shape.channels));
  }
  if (shape.has_masks() && !is_torchvision()) {
    throw UsageError(
        "only torchvision's preprocessor keeps masks in line with their images. Leave out "
        "--input_preprocessor and --ml_perf.");
  }
  if (is_torchvision()) {
    levels_.resize(shape.channels);
    for (size_t channel = 0; channel < levels_.size(); ++channel) {
      for (int level = 0; level < 256; ++level) {
        levels_[channel][level] =
            (static_cast<float>(level) / 255 - static_cast<float>(recipe_.mean[channel])) /
            static_cast<float>(recipe_.deviation[channel]);
      }
    }
  }
}

Image Preprocessing::decode(const LabelledImage& example, Random& random) const {
  const auto crop = [&](ImageSize size) {
    if (!augments()) {
      return whole_image(size);
    }
    if (is_torchvision()) {
      return sample_resized_crop(size, random);
    }
    return sample_crop(
        size, recipe_.preprocessor == Preprocessor::kMlPerf ? std::span<const Box>() : example.boxes, random);
  };
  Image image = example.decode(crop, is_torchvision() ? Dct::kAccurate : Dct::kFast);
  if (shape_.channels == 1) {
    make_grey(image);
  }
  return image;
}

void Preprocessing::resize(const Image& image, int64_t position, Random& random,
                           std::span<float> output) const {
  ResizeOptions options{.side = shape_.side,
                        .width = shape_.width,
                        .method = method_at(recipe_.resize, position),
                        .mirror = augments() && random.below(2) == 1};
  if (is_torchvision()) {
    resize_as_torchvision(image, options.method, options.mirror, output);
    return;
  }
  if (cifar_ || !distorts()) {  // the colour distortions come first
    options.normalization = normalization_of(recipe_);
  }
  if (!cifar_ && !training_) {
    options.before_cut = size_before_cut(image.size);
  }
  change_as_rgb(shape_.channels, output,
                [&](std::span<float> rgb) { cnnbench::input::resize(image, options, rgb); });
}

void Preprocessing::resize_as_torchvision(const Image& image, ResizeMethod method, bool mirror,
                                          std::span<float> output) const {
  const ImageSize size = shape_.image_size();
  const bool takes_all = training_ || cifar_ || shape_.has_masks();
  const std::vector<uint8_t> pixels =
      resize_antialiased(image,
                         takes_all ? Framing{.resized = size, .cut = {.size = size}}
                                   : frame_centre(image.size, size, recipe_.crop_fraction),
                         method);
  float* next = output.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const uint8_t* pixel = &pixels[3 * (y * size.width + (mirror ? size.width - 1 - x : x))];
      for (const std::array<float, 256>& levels : levels_) {
        *next++ = levels[*pixel++];
      }
    }
  }
}

void Preprocessing::distort(int64_t position, Random& random, std::span<float> output) const {
  if (distorts() && cifar_) {
    std::vector<float> black(shape_.channels, kToUnitRange.offsets[0]);
    std::ranges::transform(levels_, black.begin(), [](const auto& levels) { return levels[0]; });
    shift_and_mirror(shape_.image_size(), black, random, output);
  } else if (distorts()) {
    change_as_rgb(shape_.channels, output, [&](std::span<float> rgb) {
      distort_colours(sample_distortion(recipe_.colour_space, position, random), normalization_of(recipe_),
                      rgb);
    });
  }
}

void Preprocessing::label(const LabelledImage& example, Random random, std::span<int32_t> labels) const {
  if (!example.mask) {
    labels[0] = example.label;
    return;
  }
  const Mask& mask = *example.mask;
  const Region crop = augments() ? sample_resized_crop(mask.size, random) : whole_image(mask.size);
  std::vector<int64_t> columns = nearest_sources(crop.size.width, shape_.mask.width);
  if (augments() && random.below(2) == 1) {
    std::ranges::reverse(columns);
  }
  int32_t* next = labels.data();
  for (const int64_t row : nearest_sources(crop.size.height, shape_.mask.height)) {
    const uint8_t* classes = &mask.classes[(crop.top + row) * mask.size.width + crop.left];
    for (const int64_t column : columns) {
      *next++ = classes[column] == kUnlabelledPixel ? kIgnoredLabel : classes[column];
    }
  }
}

// The products are rounded to single precision in TensorFlow's order, which decides where they are truncated.
ImageSize Preprocessing::size_before_cut(ImageSize image) const {
  const bool official = recipe_.preprocessor == Preprocessor::kOfficialModels;
  const ImageSize cut = shape_.image_size();
  const auto ratio_of = [&](int64_t wanted, int64_t size) {
    return static_cast<float>(official ? kOfficialShortSide : wanted) / static_cast<float>(size);
  };
  const float ratio = std::max(ratio_of(cut.width, image.width), ratio_of(cut.height, image.height));
  const auto scaled = [&](int64_t size, int64_t least) {
    const float fitted = static_cast<float>(size) * ratio;
    return std::max(least, static_cast<int64_t>(official ? fitted : fitted * kEvaluationMargin));
  };
  return {.width = scaled(image.width, cut.width), .height = scaled(image.height, cut.height)};
}

}  // namespace cnnbench::input
