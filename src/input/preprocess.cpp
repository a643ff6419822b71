#include "input/preprocess.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "input/distort.h"
#include "input/resize.h"

namespace cnnbench {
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
  cnnbench::resize(image, options, output);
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

}  // namespace cnnbench
